"""The folder that holds every program, its data and its log."""

import contextlib
import fcntl
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

DEFAULT = Path(tempfile.gettempdir(), f"sluiceway-services-{os.getuid()}")
ROOT = Path(os.environ.get("SERVICES_DIR") or DEFAULT).absolute()


@contextlib.contextmanager
def lock(name: str) -> Iterator[None]:
    """Makes the folder if need be, and waits for any other call that is working on `name`."""
    ROOT.mkdir(mode=0o755, parents=True, exist_ok=True)
    # Programs are run from here, and anyone can take a name in the temporary folder.
    if ROOT.lstat().st_uid != os.getuid():
        sys.exit(f"{ROOT} belongs to another user; set SERVICES_DIR to a folder of your own")
    with (ROOT / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
