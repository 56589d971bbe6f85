"""Format versions, and a checksum that a file carries of its own bytes.

A writer puts `BLANK` somewhere in the file as text. The seal is the SHA-256 of those bytes,
written over the zeros, so it covers every byte of any format.
"""

import hashlib
import re

from fslm.core.errors import FslmError

# A file has the oldest version that can hold it, so that older releases read all that they can.
FORMAT_VERSION, CHECKPOINT_VERSION = 1, 2
_PREFIX = b"fslm-sha256:"
BLANK = _PREFIX.decode() + "0" * 64


class NewerFormatError(FslmError):
    """The file is whole, and a later fslm can read it."""


def check_version(version: object, newest: int = FORMAT_VERSION) -> None:
    if not str(version).isdecimal():
        raise FslmError(f"its format version, {version!r}, is not a number")
    if int(str(version)) > newest:
        raise NewerFormatError(
            f"it has format version {version}, newer than this fslm reads ({newest}); upgrade fslm"
        )


def sealed(content: bytes) -> bytes:
    seal = _PREFIX + hashlib.sha256(content).hexdigest().encode()
    return content.replace(BLANK.encode(), seal, 1)


def check_seal(content: bytes) -> None:
    for found in re.finditer(_PREFIX + rb"([0-9a-f]{64})", content):
        blanked = content[: found.start()] + BLANK.encode() + content[found.end() :]
        if hashlib.sha256(blanked).hexdigest().encode() == found[1]:
            return
    raise FslmError("it is damaged or truncated: its bytes do not match its checksum")
