"""Starts and stops servers. Each runs in a process group of its own, and outlives the script."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import certificates
from .server import Server


def up(server: Server) -> None:
    if not running(server):
        for port in filter(listening, server.ports):
            sys.exit(f"{server.name}: another program is on port {port}")
        install(server)
        start(server)
    print(server.address, flush=True)


def down(server: Server) -> None:
    stop(server, server.stop_signal)


def kill(server: Server) -> None:
    stop(server, signal.SIGKILL)


def wipe(server: Server) -> None:
    kill(server)
    shutil.rmtree(server.data, ignore_errors=True)


def install(server: Server) -> None:
    done = server.program / "installed"
    if not done.exists():
        shutil.rmtree(server.program, ignore_errors=True)
        try:
            server.install(server.program)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            sys.exit(f"{server.name} could not be installed: {error}")
        done.touch()


def start(server: Server) -> None:
    user = "nobody" if server.refuses_root and os.getuid() == 0 else None
    init = "" if server.data.exists() else server.init
    configure(server, user)
    with server.log.open("w") as log:
        child = subprocess.Popen(
            ["sh", "-ec", f"{init}\n{server.start}"],
            cwd=server.data,
            env={**os.environ, "PROGRAM": str(server.program), "PATH": f"{server.program}/bin:{os.environ['PATH']}"},
            user=user,
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    server.pid_file.write_text(f"{child.pid} {birth(child.pid)}")

    def ready() -> bool:
        return all(map(listening, server.ports)) and server.ready(server)

    if not wait(180, lambda: child.poll() is not None or ready()) or child.poll() is not None:
        kill(server)
        sys.exit(f"{server.name} did not start; see {server.log}")


def configure(server: Server, user: str | None) -> None:
    # A copy, because a server may insist on owning its key.
    tls = shutil.copytree(certificates.ensure(), server.data / "tls", dirs_exist_ok=True)
    for name, text in server.files.items():
        (server.data / name).write_text("".join(f"{line.strip()}\n" for line in text.strip().splitlines()))
    if user:
        for path in (server.data, tls, *tls.iterdir()):
            shutil.chown(path, user)


def stop(server: Server, how: signal.Signals) -> None:
    if not (pid := running(server)):
        return
    os.killpg(pid, how)
    wait(60, lambda: not running(server))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    # The databases take a dead process that is not yet reaped for a live one, and refuse to start.
    wait(10, lambda: not Path(f"/proc/{pid}").exists())


def running(server: Server) -> int | None:
    with contextlib.suppress(FileNotFoundError):
        pid, born = server.pid_file.read_text().split()
        if birth(int(pid)) == born:
            return int(pid)
    return None


def birth(pid: int) -> str | None:
    """A live process's start time, which tells it from a later one with the same id."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else fields[18]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait(seconds: float, done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
