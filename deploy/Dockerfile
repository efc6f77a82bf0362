# The `sluiceway` command and the example jobs, with every connector. From the root of the checkout:
#
#     docker build --file deploy/Dockerfile --tag sluiceway:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package sluiceway --package sluiceway-cli --bins --examples \
    && mkdir /programs \
    && cd target/release \
    && cp sluiceway examples/dedup examples/hot_items examples/iot_alarms examples/matchmaking \
        examples/unique_visitors /programs

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /programs /usr/local/bin
USER 65534:65534
WORKDIR /tmp
CMD ["sluiceway", "--help"]
