"""A job's `--web`."""

import re
import socket
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def get(address: str, path: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}", timeout=30) as answer:
        return answer.read().decode()


def metrics(address: str) -> dict[str, float]:
    """Those that have no labels."""
    found = re.findall(r"^sluiceway_(\w+) (\S+)$", get(address, "/metrics"), re.MULTILINE)
    return {name: float(value) for name, value in found}


@contextmanager
def watched(address: str) -> Iterator[list[str]]:
    """Asks what an open page and Prometheus ask, but twice a second. It yields the answers as they come."""
    answers: list[str] = []
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.5):
            with suppress(OSError):
                answers.extend(get(address, path) for path in ("/status.json", "/metrics"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield answers
    finally:
        ended.set()
        watcher.join()
