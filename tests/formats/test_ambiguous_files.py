"""A file that could be read in two ways is read rightly, refused, or read with a warning."""

import json
import math
import re

import h5py
import pandas as pd
import pytest

import fslm
from fslm import FslmError
from fslm.formats.strings import Layout, read_rows

LABELLED = {"format": "labelled"}
TEXT = {"column": "text"}


def saved(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def read(folder, name, text, **layout):
    """Return the strings that would be scored, each with a slash between its symbols."""
    rows, _ = read_rows(saved(folder, name, text), Layout(**layout), negatives=True)
    return ["/".join(symbols) for _, symbols in rows]


@pytest.mark.parametrize(
    "text",
    [
        "1 1\t1\n1 0\t\n0 0\t0\n0 1\t1\n",
        "1 1\t1\n1 0\n0 0\n0 1\n",
        "1 1\tT\n1 0\tF\n0 0\tF\n",
        "1 1,1\n1 0,\n0 0,0\n0 1,1\n",
        "1\t1 1\n\t1 0\n0\t0 0\n",
    ],
)
def test_a_missing_label_does_not_turn_symbols_into_labels(tmp_path, text):
    with pytest.raises(FslmError, match="line 2: it has no label"):
        read(tmp_path, "a.txt", text, **LABELLED)


def test_delimiters_inside_the_strings_do_not_hide_the_labels(tmp_path):
    text = "+ 0,1\n- 1,1\n+ 2,2\n"
    assert read(tmp_path, "a.txt", text, separator=",", **LABELLED) == ["0/1", "1/1", "2/2"]
    text = "+ well, no\n- a,\tb\n+ c, d\n"
    assert read(tmp_path, "a.txt", text, **LABELLED) == ["well,/no", "a,/b", "c,/d"]


def test_labels_that_a_tab_sets_off_are_not_asked_to_have_one(tmp_path):
    assert read(tmp_path, "a.txt", "1 0\tTRUE\n0\tFALSE\n", **LABELLED) == ["1/0", "0"]
    with pytest.raises(FslmError, match="its last; write the labels"):
        read(tmp_path, "a.txt", "1 0\t1\n0\t0\n", **LABELLED)


@pytest.mark.parametrize(
    ("name", "text", "layout", "warning"),
    [
        ("a.txt", "1 0\tTURE\n1 0\tTRUE\n0\tFALSE\n", LABELLED, "line 1, .*skipped as a header"),
        ("a.txt", "1 0\t\n1 0\tTRUE\n0\tFALSE\n", LABELLED, "line 1, .*skipped as a header"),
        ("a.txt", "string\tLabel\n1 0\tTRUE\n0\tFALSE\n\n", LABELLED, ""),
        ("a.txt", "1 0\tTRUE\n\n \n0\tFALSE\n", LABELLED, r"line 2 is empty .*\(2 in all"),
        ("a.csv", "id,text\n1,1 0\n,\n3,0\n", TEXT, "line 3 is empty"),
        ("a.csv", "text\n\n1 0\n0\n", TEXT, "line 2 is empty"),
        ("a.csv", "id,text\n1,1 0\n3,0\n,\n\n", TEXT, ""),
        ("a.jsonl", '"1 0"\n\n"0"\n', {}, "line 2 is empty"),
    ],
)
def test_a_row_is_not_skipped_in_silence(tmp_path, caplog, name, text, layout, warning):
    assert read(tmp_path, name, text, **layout) == ["1/0", "0"]
    assert re.search(warning, caplog.text)
    assert bool(warning) == bool(caplog.text)


def arpa(folder, weight, backoff=0):
    """Return a model in which b has the given log-weight, and <s> the given back-off."""
    half = math.log10(0.5)
    header = "\\data\\\nngram 1=4\nngram 2=2\n"
    unigrams = f"\\1-grams:\n-1000 <s> {backoff}\n{half} a\n{weight} b\n{half} </s>\n"
    bigrams = f"\\2-grams:\n{half} <s> a\n{half} <s> </s>\n"
    return fslm.load(saved(folder, "a.arpa", f"{header}{unigrams}{bigrams}\\end\\\n"))


def test_only_the_convention_is_zero_in_an_arpa_model(tmp_path):
    for zero in ("-99", "-99.000", "-inf"):
        assert arpa(tmp_path, zero).log_probs([["b"]])[0] == -math.inf
    expected = -150 * math.log(10) + math.log(0.5)
    assert arpa(tmp_path, -150).log_probs([["b"]])[0] == pytest.approx(expected)
    with pytest.raises(FslmError, match="line 7: the weight -400 is too small"):
        arpa(tmp_path, -400)
    with pytest.raises(FslmError, match=r"backing off from '<s>' .* too small"):
        arpa(tmp_path, -200, backoff=-200)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("cell", ["a b\nc d", "a\tb", "a b\n", 'a\n\n"b"', "a\tb\nc"])
def test_a_quoted_cell_from_pandas_is_one_string(tmp_path, cell, index):
    text = pd.DataFrame({"text": [cell, "e f"]}).to_csv(sep="\t", index=index)
    assert read(tmp_path, "a.tsv", text, **TEXT) == ["/".join(cell.split()), "e/f"]


def test_quotes_in_a_tsv_file_that_may_be_text(tmp_path, caplog):
    assert read(tmp_path, "a.tsv", 'text\n"a" b\n"c d\n', **TEXT) == ['"a"/b', '"c/d']
    assert not caplog.text
    assert read(tmp_path, "a.tsv", '"a\tb"\tc\n') == ['"a/b"/c']
    assert "line 1: quotes are read as text" in caplog.text


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_as_json(tmp_path, caplog, indent):
    for items, layout in [
        (["a b", "", "c"], {}),
        ([["a", "b"], [], ["c"]], {}),
        ([{"id": 1, "text": text} for text in ("a b", "", "c")], TEXT),
    ]:
        text = json.dumps(items, indent=indent)
        assert read(tmp_path, "a.json", text, **layout) == ["a/b", "", "c"]
    assert not caplog.text
    with pytest.raises(FslmError, match=r"line 3: .* not null"):
        read(tmp_path, "a.json", '[\n"a",\nnull]')


@pytest.mark.parametrize(
    ("name", "text", "layout", "warning"),
    [
        ("a.csv", "events\n" + "open close\n" * 100, {}, "looks like a header"),
        ("a.csv", "events\n" + "open,close\n" * 100, {}, "looks like a header"),
        ("a.csv", "events\n" + "open>close\n" * 100, {"separator": ">"}, "looks like a header"),
        ("a.csv", "peptide\n" + "MKVL\n" * 100, {"characters": True}, "looks like a header"),
        ("a.csv", "open\n" + "open close\n" * 100, {}, ""),
        ("a.csv", "emma\n" + "amelia\n" * 100, {"characters": True}, ""),
        ("a.json", '{\n"strings": [\n"a b"\n]\n}\n', {}, "not one valid JSON array"),
        ("a.txt", '[\n"a b",\n"b",\n"a"\n]\n', {}, "like --format jsonl"),
        ("a.fastq", "@one\nACGT\n+\nII#I\n", {"characters": True}, "looks like FASTQ"),
        ("a.fastq", "@one\nACGT\n+\nII#I\n", {"characters": True, "format": "plain"}, ""),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_lines_that_may_be_no_strings_bring_a_warning(
    tmp_path, caplog, name, text, layout, warning
):
    assert len(read(tmp_path, name, text, **layout)) == text.count("\n")
    assert warning in caplog.text
    assert bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    "text",
    [
        "initial: {s:1}\narcs: []\nfinal: {s: 1}\n",
        "initial:\n  s:1\narcs: []\nfinal: {s: 1}\n",
        "initial: [1]\ntransitions: [[1]]\nemissions: [{s:1}]\n",
    ],
)
def test_a_missing_space_after_a_colon_is_named(tmp_path, text):
    with pytest.raises(FslmError, match=r"line \d: YAML needs a space after the colon in 's:1'"):
        fslm.load(saved(tmp_path, "a.yaml", text))


def test_a_name_may_hold_a_colon(tmp_path):
    text = "initial: {s:1: 1}\narcs: []\nfinal: {s:1: 1}\n"
    assert list(fslm.load(saved(tmp_path, "a.yaml", text)).state_names) == ["s:1"]


def test_an_automaton_that_changed_since_it_was_saved_loads_with_a_warning(tmp_path, caplog):
    fslm.save(fslm.language("parity"), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["arcs/target"][0] ^= 1
    fslm.load(tmp_path / "a.h5")
    assert "a.h5: it does not match its checksum" in caplog.text
