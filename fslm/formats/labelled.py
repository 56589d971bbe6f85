"""This module reads strings with their labels, which say whether each is in the language.

The labels may stand in the file of strings, in the formats `labelled` and `abbadingo` (see
string_lines.py). Or they may have a file of their own with one label on each line, as FLaRe's
`labels.txt` does beside its `main.tok`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from fslm.core.arguments import PathName, as_item_list, as_names, check_arguments
from fslm.core.errors import (
    FslmError,
    error_context,
    format_names,
    short_repr,
    warn,
    without_warnings,
)
from fslm.core.examples import REJECT_ACCEPT, Examples, Labelling
from fslm.core.strings import as_strings, format_count
from fslm.core.text import read_text
from fslm.formats import string_lines
from fslm.formats.string_lines import Line, Row
from fslm.formats.string_records import DELIMITERS, column_records
from fslm.formats.strings import (
    Layout,
    format_of_extension,
    labels_file_beside,
    numbered_lines,
    read_rows,
    standard_format_name,
    strings_of_rows,
)

_LABELLED_FORMATS = ("labelled", "abbadingo")


class LabelledRows(NamedTuple):
    """A file's strings, each with its line's number, and whether each is in the language."""

    rows: list[Row]
    accepted: list[bool]

    @property
    def positives(self) -> list[Row]:
        """The strings that are in the language. There must be some."""
        pairs = zip(self.rows, self.accepted, strict=True)
        return string_lines.require_positives([row for row, accepted in pairs if accepted])

    def examples(self, alphabet: Sequence[str] | None = None) -> Examples:
        """Return the labelled strings, over this alphabet or else the symbols that occur."""
        return labelled(strings_of_rows(self.rows, alphabet), self.accepted)


def _format_with_labels(path: Path, layout: Layout) -> str:
    """Return the format of a file that must hold its own labels."""
    format = standard_format_name(layout.format) if layout.format else None
    # A table with a column of labels may be named by its extension, or by either format.
    table = format if format not in (None, "labelled") else format_of_extension(path)
    if table in DELIMITERS:
        return table if layout.column else "labelled"
    if format is None:
        lines = numbered_lines(read_text(path))
        format = string_lines.evident_format(lines)
        if format == "plain":
            format = string_lines.suspected_format(lines) or "plain"
    if format not in _LABELLED_FORMATS:
        beside = labels_file_beside(path)
        example = f"; {beside} may be that file" if beside else ""
        raise FslmError(
            f"{path}: recognition needs labels, and none were found. If each line has one, give "
            "--format labelled (format: labelled) or abbadingo. If they have a file of their own, "
            f"name it with --labels (labels_path, test_labels_path){example}"
        )
    return format


def _labels_of_table(lines: list[Line], layout: Layout, rows: list[Row]) -> list[bool]:
    """Return the labels of a table's strings, from the one column that is named like a label."""
    names = [name for name in string_lines.label_columns(lines) if name != layout.column]
    if len(names) != 1:
        found = f"it has {format_names(names)}" if names else "it has none"
        raise FslmError(f"exactly one column must have a name such as label or class, but {found}")
    if names[0].lower().startswith("is_"):
        # Such a column may say something else of a string, as is_train does.
        warn(f"the labels are taken from {names[0]!r}; if another column has them, name it label")
    text = "\n".join(line for _, line in lines)
    with without_warnings():  # Reading the column of strings has given the warnings.
        cells = dict(column_records(text, DELIMITERS[str(layout.format)], names[0]))
    labels = [(number, str(cells.get(number, ""))) for number, _ in rows]
    for number, label in labels:
        if not label.strip():
            raise FslmError(f"line {number}: its label is empty")
    return string_lines.bare_labels(labels)


def _without_stray_blanks(rows: list[Row], label_lines: list[Line], labels: int) -> list[Row]:
    """Leave out the blank lines of a file of strings that are clearly not the empty string.

    A wrong choice would give every later string its neighbour's label. So this only covers lines
    that are blank in the file of labels too, and the end of a file that has no other blank line.
    """
    labelled_lines = {number for number, text in label_lines if text.strip()}
    kept = [(number, symbols) for number, symbols in rows if number in labelled_lines]
    filled = [(number, symbols) for number, symbols in rows if symbols]
    lines_agree = len(kept) == labels and all(number in labelled_lines for number, _ in filled)
    # A file of labels that just ends early says nothing of the lines past its end.
    if lines_agree and len(rows) <= len(label_lines):
        return kept
    if filled == rows[:labels]:
        warn("it has no label for the blank lines that end the file of strings; they are skipped")
        return filled
    return rows


def _count_error(path: Path, rows: list[Row], labels: int) -> FslmError:
    """Return the error for a file of labels that has more or fewer than there are strings."""
    message = (
        f"it has {format_count(labels, 'label')}, but {path} has "
        f"{format_count(len(rows), 'string')}; a blank line there is the empty string"
    )
    if len(rows) > labels and not any(symbols for _, symbols in rows[labels:]):
        message += f". It is blank from line {rows[labels][0]:,} on: delete that if it is no string"
    return FslmError(message)


def read_labelled_rows(
    path: Path, layout: Layout, labels_path: Path | None, alphabet: Sequence[str] | None = None
) -> LabelledRows:
    """Read a file's strings, and their labels from `labels_path` or else from the file itself."""
    if labels_path is None:
        layout = layout._replace(format=_format_with_labels(path, layout))
    elif layout.format and standard_format_name(layout.format) in _LABELLED_FORMATS:
        raise FslmError(
            f"{path}: the format {layout.format} has a label on each line, but a file of labels "
            "is given too; leave one of them out"
        )
    rows, _ = read_rows(path, layout, alphabet, negatives=True)
    if labels_path is None:
        lines = numbered_lines(read_text(path))
        with error_context(path):
            if layout.format == "abbadingo":
                return LabelledRows(rows, string_lines.abbadingo_labels(lines))
            if layout.column:
                return LabelledRows(rows, _labels_of_table(lines, layout, rows))
            with without_warnings():  # `read_rows` has given the warnings.
                return LabelledRows(rows, string_lines.labels_of_lines(lines, layout.separator))
    lines = numbered_lines(read_text(labels_path))
    with error_context(labels_path):
        accepted = string_lines.bare_labels(lines)
        if len(rows) > len(accepted) > 0:
            rows = _without_stray_blanks(rows, lines, len(accepted))
        if len(rows) != len(accepted):
            raise _count_error(path, rows, len(accepted))
    return LabelledRows(rows, accepted)


def check_labels(found: LabelledRows) -> None:
    """Refuse training strings that all have one label, and warn if a string has both."""
    if len(set(found.accepted)) == 1:
        kind = "positive" if found.accepted[0] else "negative"
        raise FslmError(f"every string is labelled as {kind}, and recognition needs both kinds")
    first_seen: dict[tuple[str, ...], tuple[int, bool]] = {}
    for (number, symbols), accepted in zip(*found, strict=True):
        earlier, earlier_accepted = first_seen.setdefault(tuple(symbols), (number, accepted))
        if earlier_accepted != accepted:
            warn(f"lines {earlier} and {number} give one string opposite labels")
            return


def labelled(strings: Any, labels: Any) -> Examples:
    """Label each string as in a language or not, for a learner to recognise that language.

    Parameters
    ----------
    strings : Strings or list of sequences of str
        The strings, each a sequence of symbol names.
    labels : sequence of bool
        For each string, True or 1 if it is in the language, and False or 0 if it is not.

    Returns
    -------
    Strings
        The strings with their labels, which a learner's ``fit`` takes as its training and its
        validation strings. The fitted model's ``accept_log_probs(strings)`` gives each string's
        log-probability of being in the language. The labels are in ``target_labels``.

    Examples
    --------
    >>> import fslm
    >>> examples = fslm.labelled(["ab", "ba", ""], [True, False, True])
    >>> examples.target_labels.tolist()
    [1, 0, 1]
    >>> model = fslm.learner("lstm", epochs=200).fit(examples)  # doctest: +SKIP
    >>> model.accept_log_probs(["ab"]).shape  # doctest: +SKIP
    (1,)
    """
    strings = as_strings(strings)
    if isinstance(strings, Examples):
        raise FslmError("strings: they are labelled already")
    labels = as_item_list(labels, "labels")
    if len(labels) != len(strings):
        raise FslmError(f"labels: there are {len(labels):,}, for {len(strings):,} strings")
    for label in labels:
        if np.ndim(label) or label not in (0, 1):
            raise FslmError(f"labels: each must be True, False, 1 or 0, got {short_repr(label)}")
    if strings.cut.any():
        raise FslmError("strings: some were cut, and a label is that of a whole string")
    labelling = Labelling("recognition", strings.alphabet, REJECT_ACCEPT)
    return labelling.at_ends(strings, np.array(labels, int))


@check_arguments
def read_labelled(
    path: PathName,
    labels_path: PathName | None = None,
    *,
    format: str | None = None,
    alphabet: Any = None,
    characters: bool = False,
    separator: Annotated[str, Field(min_length=1)] | None = None,
    column: Annotated[str, Field(min_length=1)] | None = None,
) -> Examples:
    """Read a file of strings with their labels, the negative strings included.

    Parameters
    ----------
    path : str or path
        The file of strings. Without `labels_path`, its format is ``"labelled"`` or ``"abbadingo"``,
        or it is a table with `column` and a column named ``label``.
    labels_path : str or path, optional
        A file with one label on each line, such as FLaRe's ``labels.txt``.
    format : str, optional
        As in `read_strings`.
    alphabet : sequence of str, optional
        As in `read_strings`.
    characters : bool, default=False
        As in `read_strings`.
    separator : str, optional
        As in `read_strings`.
    column : str, optional
        As in `read_strings`.

    Returns
    -------
    Strings
        The strings with their labels, as `labelled` returns them.

    Examples
    --------
    >>> import fslm
    >>> from pathlib import Path
    >>> _ = Path("words.tsv").write_text("a b\\tTRUE\\nb\\tFALSE\\n")
    >>> examples = fslm.read_labelled("words.tsv")
    >>> list(examples), examples.target_labels.tolist()
    ([('a', 'b'), ('b',)], [1, 0])
    """
    if alphabet is not None:
        alphabet = as_names(alphabet, "alphabet")
    layout = Layout(format, characters, separator, column)
    found = read_labelled_rows(
        Path(path), layout, None if labels_path is None else Path(labels_path), alphabet
    )
    with error_context(path):
        return found.examples(alphabet)
