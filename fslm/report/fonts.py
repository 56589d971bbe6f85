"""Installed fonts for the characters that matplotlib's own lacks."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

USUAL = "DejaVu Sans"


class Fallback(NamedTuple):
    families: list[str]
    lacking: str  # the characters that no font has


def _lacked_by(font: FT2Font, characters: frozenset[str]) -> frozenset[str]:
    return frozenset(c for c in characters if not font.get_char_index(ord(c)))


def _preference(path: str) -> tuple[bool, bool, int, str]:
    name = Path(path).stem.lower()
    return (
        any(w in name for w in ("bold", "italic", "oblique")),
        "sans" not in name,
        len(name),
        path,
    )


@cache
def _fallback(characters: frozenset[str]) -> Fallback:
    lacking, families = _lacked_by(FT2Font(font_manager.findfont(USUAL)), characters), []
    # Not matplotlib's list of fonts, which misses those installed since it was made.
    for path in sorted(font_manager.findSystemFonts(), key=_preference) if lacking else ():
        with suppress(OSError, RuntimeError):  # not a font that it can draw
            font = FT2Font(path)
            if font.scalable and (rest := _lacked_by(font, lacking)) != lacking:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.ttfFontProperty(font).name)
                if not (lacking := rest):
                    break
    return Fallback(families, "".join(sorted(lacking)))


def fallback_for(text: str) -> Fallback:
    unusual = frozenset(c for c in set(text) if not c.isascii() and c.isprintable())
    return _fallback(unusual) if unusual else Fallback([], "")
