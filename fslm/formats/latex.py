"""Tables as LaTeX, in which users' text stays text. A file compiles alone, and by `\\input`."""

import re
import unicodedata
from collections.abc import Sequence

_ROWS, _COLUMNS = 40, 7  # what a page holds
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*!?"},
    **{"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "`": r"\`{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "×": r"$\times$", "²": "$^2$"},
    **{
        "–": "{--}",
        "…": r"\dots{}",
        "ß": r"\ss{}",
        "ø": r"\o{}",
        "Σ": r"$\Sigma$",
        "β": r"$\beta$",
    },
}
# The accents that LaTeX's default font can put on a letter.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c]|[CcSs]\u0327")
# The \mbox is for XeTeX, which crashes on a word of a thousand characters.
_OPENING = r"""% Made by fslm. Compile this file, or \input it.
\expandafter\ifx\csname @nodocument\endcsname\relax\let\fslmend\relax\else
\documentclass{article}\usepackage[a4paper,landscape,margin=12mm]{geometry}\pagestyle{empty}
\begin{document}\def\fslmend{\end{document}}
\fi
% A character that the font may lack: its code, then itself. Define \fslmchar to show it your way.
\providecommand\fslmchar[2]{\mbox{%
\ifdefined\Umathchar\iffontchar\font"#1 #2\else[U+#1]\fi\else[U+#1]\fi}}
"""


class Strong(str):
    """A cell to be set in bold."""


def _character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isspace() or not character.isprintable():
        return " "
    accented = character < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", character))
    if character.isascii() or accented:
        return character
    return rf"\fslmchar{{{ord(character):04X}}}{{{character}}}"


def _cell(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    escaped = re.sub(r"(?<!\{)-(?=-)", "-{}", escaped)  # or they would join into a dash
    return rf"\textbf{{{escaped}}}" if isinstance(text, Strong) else escaped


def latex_bytes(header: Sequence[str], rows: Sequence[Sequence[str]], names: int) -> bytes:
    """The first `names` columns name a row. A long or wide table becomes several."""
    lines = [_OPENING]
    for first in range(names, len(header), _COLUMNS):
        columns = [*range(names), *range(first, min(first + _COLUMNS, len(header)))]
        for top in range(0, max(1, len(rows)), _ROWS):
            title, *body = (
                " & ".join(_cell(row[column]) for column in columns) + r" \\"
                for row in (header, *rows[top : top + _ROWS])
            )
            lines += [r"\par\bigskip"] * (len(lines) > 1)
            layout = ("l" * names).ljust(len(columns), "r")
            lines += [rf"\noindent\begin{{tabular}}{{{layout}}}\hline", rf"{title} \hline"]
            lines += [*body, r"\hline\end{tabular}"]
    return "\n".join([*lines, "\\fslmend\n"]).encode()
