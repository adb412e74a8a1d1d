"""One process to a folder."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path


def try_lock(folder: Path, opened: ExitStack) -> bool:
    """It lasts until `opened` closes. The system frees it when the process dies, however that happens."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    opened.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
