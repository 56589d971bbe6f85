"""Reading users' text files."""

from pathlib import Path

from fslm.core.errors import FslmError, clipped


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark; every kind of line end becomes a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FslmError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise FslmError(clipped(f"{path}: {error.strerror}")) from None


def read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise FslmError(clipped(f"{path}: {error.strerror}")) from None
    if not content:
        raise FslmError(f"{path}: the file is empty")
    return content
