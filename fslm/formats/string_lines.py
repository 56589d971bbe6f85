"""This module reads files whose lines carry a length or a label beside each string.

PAutomaC and Abbadingo files begin with the number of strings and the alphabet's size:

    PAutomaC     Abbadingo     labelled
    2 2          2 2           0 1 <tab> TRUE
    2 0 1        1 2 0 1       1 <tab> FALSE
    1 1          0 1 1

All three hold the strings "0 1" and "1". After the header, a PAutomaC line is a length and then the
symbols, and an Abbadingo line has a label before the length. A *label* says whether the string is
in the language (positive) or not (negative). Negative strings are left out, unless the argument
`negatives` is true.
"""

import re
from collections.abc import Collection, Sequence

from fslm.core import limits
from fslm.core.errors import FslmError, format_names, short_repr, warn

_MOST_SYMBOLS = 1_000_000  # the largest alphabet that a header may declare
_MOST_DIGITS = 18  # A longer number may not fit in 64 bits.
# If a header miscounts the strings, this many lines must fit its format before the file is read
# in that format, or before a warning suggests it. Both numbers are guesses.
_LINES_TO_BE_SURE = 10
_LINES_TO_SUSPECT = 3
# Each label maps to whether it is positive.
_LABELS = dict.fromkeys(("1", "+1", "+", "true", "yes", "pos", "positive", "accept"), True)
_LABELS |= dict.fromkeys(("0", "-1", "-", "false", "no", "neg", "negative", "reject"), False)
# These two patterns match a line whose label stands last or first, perhaps in quotes. A
# spreadsheet may write the label 1 as 1.0, and add empty cells after it.
_LABEL_LAST = r'(?P<text>.*)[{delimiters}](?P<label> *"?[\w+-]+(\.0+)?"?)[\s,;]*'
_LABEL_FIRST = r'(?P<label> *"?[\w+-]+(\.0+)?"?)[{delimiters}](?P<text>.*)'
# A header usually gives the column of labels one of these names.
_LABEL_COLUMN_NAME = re.compile(r"(label|class|target|tag|y)(s|es)?|accept(s|ed)|is_\w+")

Line = tuple[int, str]  # a line's number in its file, and its text
Row = tuple[int, list[str]]  # a line's number in its file, and its string's symbols


def is_count(word: str) -> bool:
    """Return whether a word is a non-negative integer that fits in 64 bits."""
    return word.isascii() and word.isdigit() and len(word) <= _MOST_DIGITS


def _nonblank_lines(lines: list[Line]) -> list[Line]:
    """Return the lines that are not blank.

    In these formats a blank line is never the empty string, which would have a length or a label.
    """
    filled = [(number, text) for number, text in lines if text.strip()]
    if not filled:
        raise FslmError("the file is empty")
    return filled


def warn_of_skipped_rows(rows: Sequence[tuple[int, bool]]) -> None:
    """Warn if an empty row stands between two strings, since it is skipped.

    Each item of `rows` is a line's number, and whether that line is read.
    """
    read = [number for number, is_read in rows if is_read]
    if not read:
        return
    skipped = [number for number, is_read in rows if not is_read and read[0] < number < read[-1]]
    if skipped:
        warn(
            f"line {skipped[0]} is empty and is skipped ({len(skipped):,} in all), so the strings "
            "after it, and their scores, do not line up with the file's rows"
        )


def _gives_length(words: list[str]) -> bool:
    """Return whether the first word is the number of the words after it."""
    return bool(words) and is_count(words[0]) and int(words[0]) == len(words) - 1


def _counted_format(lines: list[Line], enough_lines: int) -> str | None:
    """Return "pautomac" or "abbadingo" if every line fits that format, and otherwise None.

    The header's number of strings must be right, unless at least `enough_lines` lines follow it.
    """
    filled = [text for _, text in lines if text.strip()]
    if len(filled) < 2:
        return None
    header = filled[0].split()
    body = filled[1:]
    if len(header) != 2 or not all(map(is_count, header)):
        return None
    if int(header[0]) != len(body) and len(body) < enough_lines:
        return None
    if all(_gives_length(text.split()) for text in body):
        return "pautomac"
    if all(words[0] in _LABELS and _gives_length(words[1:]) for words in map(str.split, body)):
        return "abbadingo"
    return None


def evident_format(lines: list[Line]) -> str:
    """Return the format that every line clearly shows, or "plain" if there is none."""
    counted = _counted_format(lines, _LINES_TO_BE_SURE)
    if counted:
        return counted
    filled = [text for _, text in lines if text.strip()]
    # This matches a line that ends in a tab and TRUE or FALSE, and has neither word before that.
    labelled = re.compile(r"(?!.*\b(true|false)\b.*\t)[^\t]*\t(true|false)\s*", re.IGNORECASE)
    return "labelled" if filled and all(map(labelled.fullmatch, filled)) else "plain"


def suspected_format(lines: list[Line]) -> str | None:
    """Return a format that the lines may have, although they could also be plain strings."""
    body = [text for _, text in lines if text.strip()][1:]  # The first line may be a header.
    # The file looks labelled if it has two columns, and one of them holds nothing but labels.
    for delimiter in "\t,;":
        if len(body) > 1 and all(text.count(delimiter) == 1 for text in body):
            for side in (0, 1):
                if all(text.split(delimiter)[side].strip().lower() in _LABELS for text in body):
                    return "labelled"
    return _counted_format(lines, _LINES_TO_SUSPECT)


def _read_counted_lines(lines: list[Line], name: str, skip: int) -> tuple[list[Row], int]:
    """Check a file's header and lengths, and return its later lines' words and the alphabet's size.

    On each line, `skip` words stand before the length. `name` is the format's name for error
    messages, such as "a PAutomaC".
    """
    rows = [(number, text.split()) for number, text in _nonblank_lines(lines)]
    first, header = rows[0]
    body = rows[1:]
    if len(header) != 2 or not all(map(is_count, header)):
        raise FslmError(
            f"line {first}: {name} header is the number of strings and the alphabet's size, "
            f"not {' '.join(header)[:40]!r}"
        )
    count, size = map(int, header)
    limits.check(f"line {first}: the alphabet's size", size, _MOST_SYMBOLS)
    for number, words in body:
        if not _gives_length(words[skip:]):
            length = words[skip] if skip < len(words) else ""
            raise FslmError(
                f"line {number}: it gives the length {length!r}, "
                f"but {len(words[skip + 1 :])} symbols follow"
            )
    if count != len(body):
        raise FslmError(
            f"line {first}: the header promises {count} strings, but {len(body)} follow"
        )
    if not body:
        raise FslmError("the file holds no strings")
    return body, size


def pautomac_rows(lines: list[Line]) -> tuple[list[Row], list[str]]:
    """Return the strings of a PAutomaC file, and the alphabet that its header declares."""
    body, size = _read_counted_lines(lines, "a PAutomaC", skip=0)
    alphabet = [str(symbol) for symbol in range(size)]
    body = [(number, words[1:]) for number, words in body]
    check_symbols(body, alphabet, f"the header's alphabet of {size}")
    return body, alphabet


def abbadingo_rows(lines: list[Line], negatives: bool) -> list[Row]:
    """Return the positive strings, or with `negatives` every string, whatever its label."""
    body, _ = _read_counted_lines(lines, "an Abbadingo", skip=1)
    if negatives:
        return [(number, words[2:]) for number, words in body]
    return require_positives(
        [(number, words[2:]) for number, words in body if _is_positive(number, words[0])]
    )


def _is_positive(number: int, label: str) -> bool:
    """Return whether the label on this line is a positive one, and refuse an unknown label."""
    if label.lower() not in _LABELS:
        raise FslmError(f"line {number}: its label is {short_repr(label)}, and not 1 or 0")
    return _LABELS[label.lower()]


def abbadingo_labels(lines: list[Line]) -> list[bool]:
    """Return whether each string of an Abbadingo file is positive."""
    body, _ = _read_counted_lines(lines, "an Abbadingo", skip=1)
    labels = {words[0] for _, words in body}
    # Abbadingo's test files withhold a label as -1. Only beside 1 alone does it mean negative.
    if "-1" in labels and labels not in ({"-1", "1"}, {"-1", "+1"}):
        number = next(number for number, words in body if words[0] == "-1")
        raise FslmError(f"line {number}: its label is -1, which in this format means unknown")
    return [_is_positive(number, words[0]) for number, words in body]


def label_columns(lines: list[Line]) -> list[str]:
    """Return the cells that are usual names for a column of labels, in the first row with any."""
    for _, text in lines:
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t|]", text)]
        names = [cell for cell in cells if _LABEL_COLUMN_NAME.fullmatch(cell.lower())]
        if names:
            return names
    return []


def bare_labels(lines: list[Line]) -> list[bool]:
    """Return whether each label is positive, in a file that has only a label on each line."""
    # A spreadsheet may add quotes and empty cells, and numpy writes 1 as 1.000000000000000000e+00.
    words = [(number, text.strip().strip(',;\t "')) for number, text in lines]
    words = [(number, re.sub(r"[.,]0*(e\+00)?$", "", word)) for number, word in words if word]
    if words and _LABEL_COLUMN_NAME.fullmatch(words[0][1].lower()):
        words = words[1:]
    return _recognition_labels(words)


def _recognition_labels(words: list[Line]) -> list[bool]:
    """Return whether each label is positive, and refuse a dash that may be no label at all."""
    labels = [_is_positive(number, word) for number, word in words]
    dashes = [number for number, word in words if word == "-"]
    others = [word for _, word in words if word not in ("+", "-")]
    if dashes and others:
        raise FslmError(
            f"line {dashes[0]}: its label is '-', but others are like {short_repr(others[0])}, so "
            "it may be a row of units or a missing label; delete the line, or spell its label "
            "like the others"
        )
    return labels


# This is a line's number, its string, and the word in the label's position, in lower case and
# without quotes. That word is not always a valid label, as when the line is a header.
_LabelledLine = tuple[int, str, str]


def labelled_lines(lines: list[Line], negatives: bool, separator: str | None) -> list[Line]:
    """Return the positive strings, or with `negatives` every string, without their labels."""
    split = _split_labelled_file(lines, negatives, separator)
    return require_positives(_labelled_strings(split, negatives))


def labels_of_lines(lines: list[Line], separator: str | None) -> list[bool]:
    """Return whether each string that `labelled_lines` gives with `negatives` is positive."""
    split = _split_labelled_file(lines, True, separator)
    return _recognition_labels([(number, label) for number, _, label in _without_header(split)])


def _split_labelled_file(
    lines: list[Line], negatives: bool, separator: str | None
) -> list[_LabelledLine]:
    """Split each line into its string and its label.

    The label stands first or last. It is set off by a tab, or else a comma or a semicolon, or else
    a space. `separator` is what the user said stands between the symbols of a string.
    """
    # A spreadsheet saves an empty row as delimiters alone.
    lines = [(number, text if text.strip(",; \t") else "") for number, text in lines]
    warn_of_skipped_rows([(number, bool(text.strip())) for number, text in lines])
    lines = _nonblank_lines(lines)
    if separator is None:
        _refuse_further_columns(lines[0])
    failures = []  # the numbers of the lines that have no label, for each way of splitting them
    for delimiters in ("\t", ",;", " "):
        # A split is the whole file, read with the labels on one side. Both sides are tried, and a
        # split is valid if it finds a label on every line, except perhaps a header.
        splits = [_split_labels(lines, side, delimiters) for side in (_LABEL_LAST, _LABEL_FIRST)]
        unlabelled = [_unlabelled_numbers(split) for split in splits]
        valid = [split for split, numbers in zip(splits, unlabelled, strict=True) if not numbers]
        if valid:
            chosen = _choose_side(valid, delimiters, negatives)
            # A first line with no valid label is skipped as a header. It might instead have a
            # mistyped label, so the user is warned unless the word is a usual name for the column.
            _, _, first_label = chosen[0]
            if first_label not in _LABELS and not _has_label_header(chosen):
                warn(
                    f"line {lines[0][0]}, {short_repr(lines[0][1])}, has no label, so it is "
                    "skipped as "
                    "a header; mend its label, or if it is a header, name that column label"
                )
            return chosen
        # If these delimiters do seem to set off the labels, then some label is mistyped, and the
        # search stops. The next delimiter could wrongly succeed, by taking a symbol such as 1 for
        # the label.
        separates_symbols = separator is not None and separator in delimiters
        if not separates_symbols and _sets_off_labels(delimiters, splits):
            failures = unlabelled
            break
        failures += unlabelled
    # The error names the first bad line of the split that came closest to being valid.
    closest = min(failures, key=lambda numbers: (len(numbers), numbers[0]))
    raise FslmError(f"line {closest[0]}: it has no label, such as TRUE or 1, first or last")


def _refuse_further_columns(first_line: Line) -> None:
    """Refuse a header of more than two columns, since the others would be read as symbols."""
    _, text = first_line
    cells = re.split(r"[,;\t]", text.rstrip(",;\t "))
    has_a_label = cells[0].lower() in _LABELS or cells[-1].lower() in _LABELS
    if len(cells) > 2 and label_columns([first_line]) and not has_a_label:
        raise FslmError(
            f"it has the columns {format_names(cells)}; say which holds the strings, with "
            "--column (column:), in the format csv or tsv"
        )


def _split_labels(lines: list[Line], side: str, delimiters: str) -> list[_LabelledLine]:
    """Split each line into its string and its label, by `_LABEL_LAST` or `_LABEL_FIRST` (`side`).

    A line that does not match is taken to be a label alone, whose string is empty.
    """
    pattern = re.compile(side.format(delimiters=delimiters), re.DOTALL)
    split = []
    for number, line in lines:
        match = pattern.fullmatch(line)
        text, label = match.group("text", "label") if match else ("", line)
        split.append((number, text, re.sub(r"\.0+$", "", label.strip().strip('"').lower())))
    return split


def _has_label_header(split: list[_LabelledLine]) -> bool:
    """Return whether the first line has a name such as `label` in the label's position."""
    _, _, first_label = split[0]
    return _LABEL_COLUMN_NAME.fullmatch(first_label) is not None


def _without_header(split: list[_LabelledLine]) -> list[_LabelledLine]:
    """Drop the first line if it has no valid label, unless it is the only line."""
    _, _, first_label = split[0]
    has_header = len(split) > 1 and first_label not in _LABELS
    return split[1:] if has_header else split


def _unlabelled_numbers(split: list[_LabelledLine]) -> list[int]:
    """Return the numbers of the lines that have no valid label, apart from a header."""
    return [number for number, _, label in _without_header(split) if label not in _LABELS]


def _labelled_strings(split: list[_LabelledLine], negatives: bool) -> list[Line]:
    """Return the positive strings, or with `negatives` all strings, without header or labels."""
    body = _without_header(split)
    return [(number, text) for number, text, label in body if negatives or _LABELS[label]]


def _sets_off_labels(delimiters: str, splits: list[list[_LabelledLine]]) -> bool:
    """Return whether these delimiters set off the file's labels, although some label is invalid."""
    for split in splits:
        set_off = [label for _, text, label in split if text]
        valid = sum(label in _LABELS for label in set_off)
        # A tab is seldom part of a string, so one valid label is enough, and so is a tab that sets
        # off a word on half of the lines. A comma must set off a valid label on half of the lines.
        if delimiters == "\t" and (valid > 0 or 2 * len(set_off) >= len(split)):
            return True
        if delimiters == ",;" and 2 * valid >= len(split):
            return True
    return False


def _choose_side(
    splits: list[list[_LabelledLine]], delimiters: str, negatives: bool
) -> list[_LabelledLine]:
    """Choose between labels that stand last and labels that stand first, if both are valid."""
    if len(splits) == 1:
        return splits[0]
    # A header settles it, if only one side has a usual name for a column of labels.
    named = [split for split in splits if _has_label_header(split)]
    if len(named) == 1:
        return named[0]
    last, first = splits
    if _labelled_strings(last, negatives) == _labelled_strings(first, negatives):
        return last
    if delimiters == " ":
        raise FslmError("a line's label could be its first word or its last; set it off by a tab")
    # TRUE and FALSE are far likelier to be labels than 0 and 1, which are often symbols.
    truth_valued = [
        split
        for split in splits
        if all(label in ("true", "false") for _, _, label in _without_header(split))
    ]
    if len(truth_valued) != 1:
        raise FslmError(
            "a line's label could be its first word or its last; write the labels, and nothing "
            "else, as TRUE and FALSE"
        )
    return truth_valued[0]


def require_positives(positive: list) -> list:
    """Return the list of positive strings, and refuse it if it is empty."""
    if not positive:
        raise FslmError("no string is labelled as positive")
    return positive


def check_symbols(rows: list[Row], alphabet: Collection[str], what: str) -> None:
    """Refuse the first symbol that is outside `alphabet`, which the message calls `what`."""
    known = set(alphabet)
    for number, symbols in rows:
        if not known.issuperset(symbols):
            unknown = next(symbol for symbol in symbols if symbol not in known)
            raise FslmError(f"line {number}: the symbol {unknown!r} is outside {what}")
