"""Labelled files keep their negative strings, in every form."""

import pytest

import fslm
from tests.studies import fslm_command

EXPECTED = [(("a", "b"), 1), ((), 0), (("b",), 0), (("b", "b", "a"), 1)]
STRINGS = "a b\n\nb\nb b a\n"


def read(tmp_path, name, text, labels=None, **options):
    (tmp_path / name).write_bytes(text.encode())
    if labels is not None:
        (tmp_path / "y.txt").write_bytes(labels.encode())
        options["labels_path"] = tmp_path / "y.txt"
    examples = fslm.read_labelled(tmp_path / name, **options)
    return list(zip(examples, examples.target_labels.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("x.txt", "a b\tTRUE\n\tFALSE\nb\tfalse\nb b a\tTrue\n", {}),
        ("x.txt", "1\ta b\r\n0\t\r\n0\tb\r\n1\tb b a", {}),
        ("x.csv", '\ufeffstring;label\n"a b";yes\n;no\nb;no\nb b a;yes\n', {}),
        ("x.csv", "ab,1\n,0\nb,0\nbba,1\n", {"characters": True, "format": "csv"}),
        ("x.csv", '"a b","1.0",\n"","0.0",\nb,0.0,\nb b a,1.0,\n,,\n', {}),
        ("x.csv", ",Label,text,note\n0,1,a b,x\n1,0,,\n2,0,b,\n3,1,b b a,y\n", {"column": "text"}),
        ("x.txt", "+ a b\n-\n- b\n+ b b a\n", {"format": "labelled"}),
        ("x.txt", "4 2\n1 2 a b\n0 0\n0 1 b\n1 3 b b a\n", {}),
        ("x.txt", "4 2\n1 2 a b\n-1 0\n-1 1 b\n1 3 b b a\n", {"format": "Abbadingo"}),
    ],
)
def test_labels_in_the_file(tmp_path, name, text, options):
    assert read(tmp_path, name, text, **options) == EXPECTED


@pytest.mark.parametrize(
    "labels",
    [
        "1\n0\n0\n1\n",
        "\ufeffLabel\r\nTRUE\r\nFALSE\r\nFALSE\r\nTRUE\r\n\r\n",
        '"1";\n"0";\n0.0\n1.000000000000000000e+00',
    ],
)
def test_labels_in_a_file_of_their_own(tmp_path, labels):
    assert read(tmp_path, "x.tok", STRINGS, labels) == EXPECTED


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        (STRINGS, "1\n0\n1\n", r"y.txt: it has 3 labels, but .*x.txt has 4 strings"),
        (STRINGS, "1\n0\n2\n1\n", r"y.txt: line 3: its label is '2'"),
        (STRINGS, "1\n0\n0.5\n1\n", r"y.txt: line 3: its label is '0.5'"),
        (STRINGS, "1\n0\n-\n1\n", r"y.txt: line 3: its label is '-', but others are like '1'"),
        (STRINGS + "\n", "1\n0\n0\n1\n", r"has 5 strings; .* blank from line 5 on"),
        ("\n" + STRINGS, "1\n0\n0\n1\n\n", r"it has 4 labels, but .* has 5 strings"),
        ("a\n\nb\n", "label\n1\n0\n", r"it has 2 labels, but .* has 3 strings"),
        (STRINGS, None, "recognition needs labels"),
        ("3 2\n1 1 a\n0 1 b\n-1 0\n", None, "line 4: its label is -1, which .* means unknown"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, text, labels, message):
    with pytest.raises(fslm.FslmError, match=message):
        read(tmp_path, "x.txt", text, labels)


@pytest.mark.parametrize("labels", [[1], [1, 2], ["1", "0"], [[1], [0]]])
def test_labels_from_python_are_checked(labels):
    with pytest.raises(fslm.FslmError, match=r"^labels: "):
        fslm.labelled(["a", "b"], labels)


def flare_pair(folder):
    strings = [" ".join(f"{number:b}"[1:]) for number in range(1, 64)]
    (folder / "main.tok").write_text("".join(f"{string}\n" for string in strings))
    labels = [string.startswith("1") for string in strings]
    (folder / "labels.txt").write_text("".join(f"{int(label)}\n" for label in labels))
    return labels


def test_the_negatives_of_a_main_tok_are_never_learned_in_silence(tmp_path, caplog):
    flare_pair(tmp_path)
    learn = ("learn", "main.tok", "--kind", "ngram", "-o", "m.safetensors")
    text = fslm_command(*learn, cwd=tmp_path).text
    assert "32 negative strings of main.tok are left out" in text
    assert "Fitting ngram to 31 strings" in text
    fslm.read_strings(tmp_path / "main.tok")
    assert "the labels.txt beside it is not read" in caplog.text


def test_a_recogniser_is_learned_and_scored_from_the_command_line(tmp_path):
    labels = flare_pair(tmp_path)
    learn = ["learn", "main.tok", "--kind", "lstm", "-o", "m.safetensors"]
    learn += ["--objective", "recognition", "--validation", "main.tok"]
    learn += ["--set", "epochs=60", "--set", "learning_rate=0.01", "--set", "width=16"]
    assert "Accuracy on main.tok: 1.0000" in fslm_command(*learn, cwd=tmp_path).text
    scores = fslm_command("score", "m.safetensors", "main.tok", cwd=tmp_path).stdout.split()
    assert [float(score) > -0.693 for score in scores] == labels
    for command in (["sample"], ["kl", "m.safetensors"], ["extract", "-o", "a.yaml"]):
        text = fslm_command(*command, "m.safetensors", cwd=tmp_path, ok=False).text
        assert "m.safetensors: the model was trained on the objective recognition" in text


def test_a_tables_other_columns_never_become_symbols(tmp_path):
    with pytest.raises(fslm.FslmError, match="say which holds the strings, with --column"):
        read(tmp_path, "x.csv", ",text,label\n0,a b,1\n1,b,0\n")


@pytest.mark.parametrize("options", [{}, {"column": "text"}])
@pytest.mark.parametrize("units", ["-,-", "symbols,-"])
def test_a_row_of_units_is_never_a_negative_string(tmp_path, units, options):
    with pytest.raises(fslm.FslmError, match=r"line 2: its label is '-', .* a row of units"):
        read(tmp_path, "x.csv", f"text,label\n{units}\na b,1\nb,0\n", **options)


def test_a_dash_alone_is_never_a_negative_empty_string(tmp_path):
    with pytest.raises(fslm.FslmError, match=r"line 2: its label is '-', .* a row of units"):
        read(tmp_path, "x.csv", "text,label\n,-\na b,1\nb,0\n")


@pytest.mark.parametrize(
    ("text", "labels"),
    [(STRINGS + "\n", "1\n0\n0\n1\n\n"), ("\na b\n\n \nb\nb b a\n", "\n1\n0\n\n0\n1\n")],
)
def test_a_line_that_is_blank_in_both_files_is_no_string(tmp_path, text, labels):
    assert read(tmp_path, "x.tok", text, labels) == EXPECTED


def test_blank_lines_that_only_end_the_strings_are_skipped(tmp_path, caplog):
    assert read(tmp_path, "x.tok", "a b\nb\n\n\n", "1\n0\n") == [(("a", "b"), 1), (("b",), 0)]
    assert "they are skipped" in caplog.text


@pytest.mark.parametrize("reader", [fslm.read_labelled, fslm.read_strings])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "id,text,label\n7,a b,1\n8,b,0\n"),
        ("x.csv", "\nid,text,label\n7,a b,1\n8,b,0\n"),
        ("x.txt", "id\ttext\tlabel\n7\ta b\t1\n8\tb\t0\n"),
    ],
)
def test_a_further_column_never_becomes_symbols(tmp_path, reader, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(fslm.FslmError, match=f"{name}: it has the columns"):
        reader(tmp_path / name, format="labelled")


def test_a_symbol_that_is_named_like_a_column_of_labels_makes_no_header(tmp_path):
    assert read(tmp_path, "x.txt", "x\ty\t1\ny\t0\n", format="labelled")[0] == (("x", "y"), 1)


def test_a_column_that_may_not_hold_the_labels_is_named(tmp_path, caplog):
    read(tmp_path, "x.csv", "text,is_train,member\na,1,0\nb,0,1\n", column="text")
    assert "the labels are taken from 'is_train'" in caplog.text


@pytest.mark.parametrize("text", ["label,text\n1,true\n0,false\n", "text,label\ntrue,1\nfalse,0\n"])
def test_the_header_says_which_side_has_the_labels(tmp_path, text):
    assert read(tmp_path, "x.csv", text) == [(("true",), 1), (("false",), 0)]
