"""Writing a file so that no reader ever sees part of it."""

import errno
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path

_SUFFIX = ".partial"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


def write_atomically(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Write beside `path`, then rename. Without `replace`, a file already there is kept."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{_SUFFIX}")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            temporary.replace(path)
        else:
            _name_unless_taken(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def _name_unless_taken(temporary: Path, path: Path) -> None:
    """A link tests and names in one step, also on NFS, so of two writers the first stays."""
    try:
        with suppress(FileExistsError):
            os.link(temporary, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        if not path.exists():
            temporary.replace(path)


def abandoned_writes(folder: Path, seconds: float) -> list[Path]:
    """The temporary files here that are so old that their writers must have been killed."""
    found = []
    for path in folder.glob(f".*{_SUFFIX}"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > seconds:
                found.append(path)
    return found
