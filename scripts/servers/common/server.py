"""The description of a server, and ways to tell that it is ready."""

import signal
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .folder import ROOT
from .install import Installer

Check = Callable[["Server"], bool]


@dataclass(frozen=True, kw_only=True)
class Server:
    name: str
    address: str  # printed once it is up
    ports: tuple[int, ...]  # free before it starts, and open before `ready` is asked
    install: Installer
    files: dict[str, str] = field(default_factory=dict)  # written to the data folder at each start, unindented
    init: str = ""  # as `start`, but run once, on a new data folder
    start: str  # shell, run in the data folder, which holds the certificates in tls/; $PROGRAM is the installation
    ready: Check
    stop_signal: signal.Signals = signal.SIGTERM
    refuses_root: bool = False

    @property
    def program(self) -> Path:
        return ROOT / "programs" / self.name

    @property
    def data(self) -> Path:
        return ROOT / "data" / self.name

    @property
    def log(self) -> Path:
        return ROOT / f"{self.name}.log"

    @property
    def pid_file(self) -> Path:
        return ROOT / f"{self.name}.pid"


def answers(url: str) -> Check:
    def ready(_: Server) -> bool:
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
        except OSError:
            return False
        return True

    return ready


def logged(words: str) -> Check:
    return lambda server: words in server.log.read_text(errors="replace")
