"""Ways to install a server into a folder."""

import subprocess
from collections.abc import Callable
from pathlib import Path

Installer = Callable[[Path], None]

# Runs a class that `maven` installed.
JAVA = 'java -Djava.net.preferIPv4Stack=true -cp "$PROGRAM/lib/*"'


def conda(package: str) -> Installer:
    def install(folder: Path) -> None:
        subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", package], check=True)

    return install


def maven(*artifacts: str, versions_from: str = "") -> Installer:
    """Copies the artifacts and all that they need into `lib`. One with no version takes it from `versions_from`."""

    def install(folder: Path) -> None:
        managed = versions_from and dependency(versions_from, "<type>pom</type><scope>import</scope>")
        folder.mkdir(parents=True)
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>server</artifactId>"
            f"<version>1</version><dependencyManagement><dependencies>{managed}</dependencies></dependencyManagement>"
            f"<dependencies>{''.join(map(dependency, artifacts))}</dependencies></project>"
        )
        copy = "mvn -B -q dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=lib"
        subprocess.run(copy.split(), cwd=folder, check=True)

    return install


def maven_archive(artifact: str) -> Installer:
    """Unpacks `GROUP:NAME:VERSION:tar.gz:CLASSIFIER`."""

    def install(folder: Path) -> None:
        folder.mkdir(parents=True)
        copy = ["mvn", "-B", "-q", "dependency:copy", f"-Dartifact={artifact}", "-DoutputDirectory=."]
        subprocess.run(copy, cwd=folder, check=True)
        for archive in list(folder.glob("*.tar.gz")):
            subprocess.run(["tar", "xzf", archive], cwd=folder, check=True)
            archive.unlink()

    return install


def dependency(artifact: str, extra: str = "") -> str:
    tags = zip(("groupId", "artifactId", "version"), artifact.split(":"))
    return f"<dependency>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in tags)}{extra}</dependency>"
