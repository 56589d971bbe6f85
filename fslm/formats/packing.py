"""Arrays of whole numbers that rise slowly or are small, in about as many bits as they carry."""

import lzma
from collections.abc import Mapping

import numpy as np

from fslm.core import limits

# For each array: its name, its length, the bytes of a number, and whether steps were stored.
Layout = list[tuple[str, int, int, bool]]
# Matches are rare in such numbers, so the search for them is short.
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 0, "lc": 3, "lp": 0, "pb": 0}]


def pack(arrays: Mapping[str, np.ndarray]) -> tuple[np.ndarray, Layout]:
    """One xz stream, which holds each array's lowest bytes, then its next, and so on."""
    parts, layout = [], []
    for name, array in sorted(arrays.items(), key=lambda item: item[0][::-1]):  # like ends adjoin
        steps = np.diff(array, prepend=0)
        rising = bool((steps >= 0).all())
        values = (steps if rising else array).astype("<u8")
        width = max(1, -(-int(values.max(initial=0)).bit_length() // 8))
        parts.append(values.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())
        layout.append((name, len(array), width, rising))
    return np.frombuffer(lzma.compress(b"".join(parts), filters=_FILTERS), np.uint8), layout


def unpack(packed: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    limits.check(
        "the size of the packed arrays", sum(row[1] for row in layout), 4 * limits.SAMPLED_SYMBOLS
    )
    stream, rest, arrays = lzma.LZMADecompressor(), packed.tobytes(), {}
    for name, count, width, rising in layout:
        whole = np.zeros((count, 8), np.uint8)
        planes, rest = stream.decompress(rest, count * min(width, 8)), b""
        whole[:, :width] = np.frombuffer(planes, np.uint8).reshape(width, count).T
        values = whole.view("<i8")[:, 0]
        arrays[name] = values.cumsum() if rising else values
    return arrays
