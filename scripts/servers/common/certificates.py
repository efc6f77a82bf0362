"""Throw-away certificates for the TLS listeners, made at first use.

    ca.pem              signed the server's certificate
    other-ca.pem        signed nothing, so a client that trusts only this must refuse every server
    server.pem          for localhost and 127.0.0.1
    server.key          its key, as PKCS #8
    server-and-key.pem  both in one file, as a Java key store
"""

import subprocess
import tempfile
from pathlib import Path

from .folder import ROOT, lock

FOLDER = ROOT / "tls"
AUTHORITY = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
SERVER = [
    "basicConstraints=critical,CA:FALSE",
    "extendedKeyUsage=serverAuth,clientAuth",
    "subjectAltName=DNS:localhost,IP:127.0.0.1",
]


def ensure() -> Path:
    """The folder of certificates, which appears whole or not at all."""
    with lock("tls"):
        if not FOLDER.exists():
            draft = Path(tempfile.mkdtemp(dir=ROOT))
            issue(draft, "ca", "Sluiceway test CA", AUTHORITY)
            issue(draft, "other-ca", "Unrelated test CA", AUTHORITY)
            issue(draft, "server", "localhost", SERVER, "-CA", "ca.pem", "-CAkey", "ca.key")
            # With their keys gone, trusting these authorities exposes nothing else.
            for key in draft.glob("*ca.key"):
                key.unlink()
            both = (draft / "server.key").read_text() + (draft / "server.pem").read_text()
            (draft / "server-and-key.pem").write_text(both)
            draft.rename(FOLDER)
    return FOLDER


def issue(folder: Path, name: str, subject: str, extensions: list[str], *signer: str) -> None:
    command = f"openssl req -x509 -config /dev/null -newkey rsa:2048 -noenc -days 3650 -keyout {name}.key".split()
    command += ["-out", f"{name}.pem", "-subj", f"/CN={subject}", *signer]
    for extension in extensions:
        command += ["-addext", extension]
    made = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if made.returncode:
        raise SystemExit(f"openssl could not make {name}.pem:\n{made.stderr}")
