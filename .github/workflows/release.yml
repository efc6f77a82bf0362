# For a tag such as v0.1.0: checks the packages, builds the command, and drafts a release with the binaries.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # Cargo cannot install from a shallow clone.
          fetch-depth: 0
      - run: rustup default stable
      - name: The tag is the crates' version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: scripts/check-packages

  binaries:
    strategy:
      matrix:
        # The oldest systems on offer, as a binary runs only on a C library as new as its own.
        include:
          - { system: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { system: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
    runs-on: ${{ matrix.system }}
    env:
      NAME: sluiceway-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default stable
      - run: cargo build --locked --release --package sluiceway-cli
      - name: Pack it with its completions
        run: |
          mkdir -p "$NAME/completions"
          cp target/release/sluiceway LICENSE README.md "$NAME"
          for shell in bash fish zsh; do
            "$NAME/sluiceway" completions "$shell" > "$NAME/completions/sluiceway.$shell"
          done
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"

  draft:
    needs: [packages, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
