"""Other tools' files. Each expected number is worked out by hand."""

import gzip
import math
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fslm
from fslm import FslmError
from tests.support import all_strings, figure_one

HALF, QUARTER = math.log(2), math.log(4)
BACK_OFF = (
    f"0 1 yes yes {HALF}\n0 2 X Y {HALF}\n1 2 X Y 0\n"
    f"2 1 yes yes {QUARTER}\n2 2 no no {QUARTER}\n2 {HALF}\n"
)
WORDS = f"0\t1\tu\tu\n1\t{-math.log(0.9)}\n0\t2\tg\tg\n2\t{-math.log(0.1)}\n"
PARITY = "0\t0\t0\t0\n0\t1\t1\t1\n1\t1\t0\t0\n1\t0\t1\t1\n1\n"
K2 = f"0 1 1 {math.log(0.9)}\n0 1 2 {math.log(0.1)}\n1 2 -1 0\n2\n"
NORMAL = {"normalize": True}
DFA = 'digraph { node [shape=doublecircle]; b; node [shape=box];\n__start0 -> a; a -> b [label="x"]'
ARPA = """made by hand
\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.1760913
-0.30103\t</s>
-0.60206\ta\t-0.30103
-0.60206\tb

\\2-grams:
-0.30103\t<s> a
-0.1249387\ta </s>
\\end\\
"""
HMM = "initial: [1, 0]\ntransitions: [[0.5, 0.5], [0, 1]]\nemissions: [{a: 1}, {a: 0.25, b: 0.75}]"
HMM_BY_NAME = """
mean_length: 1
emissions: {hot: {a: 1}, cold: {b: 3/4, a: 1/4}}
transitions: {cold: {cold: 1}, hot: {hot: 0.5, cold: 0.5}}
initial: {hot: 1}
"""


def back_off(read, written):
    return BACK_OFF.replace("X", read).replace("Y", written)


def loaded(tmp_path, name, text, table=None, **options):
    (tmp_path / name).write_text(text)
    if table:
        (tmp_path / name).with_suffix(".syms").write_text(table)
    return fslm.load(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("name", "text", "options", "chances", "warning"),
    [
        ("a.att", back_off("<eps>", "<eps>"), {}, {"yes": 0.3125, "no": 0.0625}, ""),
        ("a.att", back_off("#0", "<eps>"), {}, {"yes": 0.3125}, ""),
        ("a.att", back_off("#0", "#0"), {"epsilon": "#0"}, {"yes": 0.3125}, ""),
        ("a.att", back_off("#0", "#0"), {}, {"yes": 0}, "--epsilon '#0'"),
        ("a.att", back_off("0", "0"), {"format": "openfst"}, {"yes": 0.3125}, ""),
        ("a.att", "0 1 a\n1", {"epsilon": "b"}, {"a": 1}, "no label 'b'"),
        ("a.att", "0\t1\ta\t0.0\n1\t2\t\t0.0\n2\t3\tb\t0.0\n3\t0.0", {}, {"a,b": 1}, ""),
        ("a.att", "0\t1\ta\ta\n1\t2\t\t\n2", {}, {"a": 1}, ""),
        ("a.att", "0\t1\ta\ta\n1\t2\t \t \n2\t3\t\xa0\t\xa0\n3", {}, {"a, ,\xa0": 1}, ""),
        ("a.att", "0\t1\t@_SPACE_@\t@_SPACE_@\t0\n1\t2\t0\t0\t0\n2\t0", {}, {" ,0": 1}, ""),
        ("a.att", "0\t1\tNew York\tNew York\n1", {}, {"New York": 1}, ""),
        ("a.att", "0\t1\ta\t0\n1\t0\t\t\n", {}, {"a": 1}, ""),
        ("a.att", "0\t1\t\ta\n1\n", {}, {"a": 1}, ""),
        ("a.att", "My own machine\n\n0 1 a\n1", {}, {"a": 1}, ""),
        ("a.att", "utt1\n0 1 a a\n1\n\n", {}, {"a": 1}, ""),
        ("a.att", "0 1 a 0\n0 2 b Infinity\n1\n2 Infinity", {}, {"a": 1}, ""),
        ("a.att", "0 1 a\n0 2 b\n1\n2 Infinity", NORMAL, {"a": 1}, "no string ends after '2'"),
        ("a.att", "0 0 b\n0 1 a\n1 1 a\n1 1 b\n0", NORMAL, {"b": 0.25, "a": 0}, ""),
        ("a.att", "1 2 b b\n0 1 a a\n2", {}, {"b": 1}, "state 0 cannot be reached"),
        ("a.att", "1 2 b b\n0 1 a a\n2", {"format": "pyfoma"}, {"a,b": 1}, ""),
        (
            "a.att",
            f"0 0 1 1\n0 {-math.log(1 - 1 / math.e)}",
            {},
            {"1": (math.e - 1) / math.e**2},
            "",
        ),
        ("a.att", "0 1 1 3\n0 1 2 1\n1", NORMAL, {"1": 1 / (1 + math.e**2)}, "transducer"),
        ("a.att", K2, {"format": "k2"}, {"1": 0.9, "2": 0.1}, ""),
        ("a.att", PARITY, {**NORMAL, "format": "foma"}, {"0,1": 1 / 12}, ""),
        ("a.att", WORDS, {"normalize": "push"}, {"u": 0.9, "g": 0.1}, ""),
        ("a.att", WORDS, NORMAL, {"u": 0.5}, "changed the ratios between strings; --push"),
        ("a.att", "0 1 a 1\n0 1 b 1\n1", NORMAL, {"a": 0.5}, ""),
        ("a.att", "0 1 a\n0 2 a\n0 1 b\n1\n2", {"mean_length": 1}, {"a": 0.5}, ""),
        ("a.att", "0 1 a\n1", {"table": "<eps> 0\na 1\n<s> 2"}, {"a": 1}, "no arc has '<s>'"),
        ("a.att", "0 1 2\n1", {"table": "eps 0\n1990 1\na 2"}, {"a": 1}, "no arc has '1990'"),
        ("G.fst.txt", "0 1 1\n1", {}, {"1": 1}, ""),
        (
            "a.yaml",
            "initial: {p: 1}\narcs: [[p, ε, p, 0.5], [p, a, q, 0.5]]\nfinal: {q: 1}",
            {},
            {"a": 1},
            "",
        ),
        (
            "a.dot",
            DFA + "; b -> b [label=y]; a -> c [label=y] }",
            NORMAL,
            {"x,y": 0.25},
            "after 'c'",
        ),
        ("lm.arpa", ARPA, {}, {"a": 0.5 * 0.75, "a,a": 0.375 / 8, "b,a": 0.75 / 24}, ""),
        ("h.yaml", HMM, {"mean_length": 1}, {"a,b": 0.375 / 8, "b": 0}, ""),
        ("h.yaml", HMM_BY_NAME, {}, {"a,b": 0.375 / 8}, ""),
        ("h.yaml", HMM, {}, {"a": 20 / 21**2}, ""),
        ("a.att", f"0\t1\ta\t{HALF}\n0\t{HALF}\n1\t0\t\n", {}, {"a": 0.5}, "line 3 ends in a tab"),
        ("a.att", "0 1 a 0.5\n0 1 b 0.5\n1", NORMAL, {"a": 0.5}, "look like probabilities"),
        ("g.pcfg", "S -> 'a' [0.5] | 'ε' [0.5]", {}, {"ε": 0.5}, "'ε' is read as a symbol"),
    ],
    ids=lambda value: repr(value)[:28],
)
def test_the_language_is_right_or_a_warning_says_why(
    tmp_path, caplog, name, text, options, chances, warning
):
    language = loaded(tmp_path, name, text, **options)
    found = np.exp(language.log_probs([string.split(",") for string in chances]))
    assert found == pytest.approx(list(chances.values()), rel=1e-5)
    assert warning in caplog.text
    assert bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("a.att", WORDS, {}, "weigh 1: --push"),
        ("a.att", "0 1 a 1\n0 1 b 1\n1", {}, "--normalize .* keeps the ratios"),
        ("a.att", "0 0 a -1\n0", {"normalize": "push"}, "sum to infinity"),
        ("a.att", "0 0 a\n0", {}, "no weights: --mean-length"),
        ("a.att", PARITY, NORMAL, "line 1: the label 0 .* symbol table .* --format foma"),
        ("a.att", PARITY, {**NORMAL, "table": "0 0\n1 1"}, "number the symbols from 1"),
        ("a.att", K2, NORMAL, "--format k2"),
        ("a.att", "0 1 a a\n1\n--\n0 1 b b\n1", {}, "line 3: a second machine"),
        ("a.att", "u1\n0 1 a\n1\n\nu2\n0 2 b\n2", NORMAL, "line 5: a second machine"),
        ("a.att", "0 1 @P.X.Y@ @P.X.Y@\n1", {}, "line 1: .* flag diacritic"),
        ("a.att", "0 1 <eps> a\n1", {}, "line 1: it is a transducer"),
        ("a.att", "0 1 a\n2", NORMAL, "the language is empty"),
        ("a.att", "0 0 <eps> -1\n0", {"normalize": "push"}, "epsilon arcs: .* infinite"),
        ("a.dot", DFA, NORMAL, "line 2: this is not DOT"),
        ("h.yaml", HMM.replace("a: 1", "a: 0.9"), {"normalize": "push"}, "pushing does not"),
        ("h.yaml", HMM + "\nfinal: [1, 1]", {}, "line 4: .* mean_length"),
        ("h.yaml", HMM.replace("ions", "ion"), {}, "did you mean 'transitions'"),
        ("a.dot", 'digraph { __start0 -> a; a -> a [label="x/1"] }', NORMAL, "Mealy"),
        ("lm.arpa", ARPA.replace("2=2", "2=3"), {}, "2-grams are not as many"),
        ("lm.arpa", ARPA.replace("-0.60206\tb", "b"), {}, "line 10: expected"),
        (
            "h.yaml",
            HMM.replace("[0, 1]", "[0.5, 1]"),
            {},
            "line 2: transitions: this row sums to 1.5",
        ),
        (
            "h.yaml",
            HMM.replace("[0, 1]", "[1]"),
            {},
            "line 2: .* 1 entries, but there are 2 states",
        ),
        ("h.yaml", HMM.replace("[1, 0]", "{hot: 1}"), {}, "give their order as states"),
        (
            "h.yaml",
            HMM_BY_NAME.replace("hot: {a: 1}, ", ""),
            {},
            "emissions: the state 'hot' has no row",
        ),
        ("g.pcfg", "S -> 'a' [1]", {"mean_length": 3}, "for automata"),
    ],
    ids=lambda value: repr(value)[:28],
)
def test_a_refusal_names_the_cause(tmp_path, name, text, options, cause):
    with pytest.raises(FslmError, match=f"{name}: .*{cause}"):
        loaded(tmp_path, name, text, **options)


@given(st.integers(0, 10**6))
def test_pushing_with_epsilon_cycles_by_dense_algebra(tmp_path, seed):
    generator = np.random.default_rng(seed)
    arcs = generator.uniform(0.01, 0.1, (3, 3, 3)) * (generator.random((3, 3, 3)) < 0.7)
    arcs[:2, 0, 0], final = 0.1, generator.uniform(0.1, 9, 3)
    lines = [
        f"{q} {r} {('a', 'b', '<eps>')[a]} {-math.log(arcs[a, q, r])}"
        for a, q, r in np.argwhere(arcs)
    ]
    lines += [f"{q} {-math.log(weight)}" for q, weight in enumerate(final)]
    language = loaded(tmp_path, "a.att", "\n".join(lines), normalize="push")
    silent, total = (
        np.linalg.inv(np.eye(3) - arcs[2]),
        np.linalg.inv(np.eye(3) - arcs.sum(0))[0] @ final,
    )
    for string in all_strings("ab", 3):
        vector = silent[0]
        for symbol in string:
            vector = vector @ arcs["ab".index(symbol)] @ silent
        assert np.exp(language.log_probs([string])) == pytest.approx(
            [vector @ final / total], rel=1e-9
        )


def test_packed_and_binary_files(tmp_path):
    (tmp_path / "a.att.gz").write_bytes(gzip.compress(b"0 1 a\r\n1\r\n"))
    assert fslm.load(tmp_path / "a.att.gz").alphabet == ("a",)
    (tmp_path / "cut.att.gz").write_bytes(gzip.compress(b"0 1 a\n1\n")[:-9])
    with pytest.raises(FslmError, match=r"cut.att.gz: Compressed file ended"):
        fslm.load(tmp_path / "cut.att.gz")
    if shutil.which("fstcompile"):
        subprocess.run(["fstcompile", "-", tmp_path / "G.fst"], input=b"0 1 1 1\n1\n", check=True)
        with pytest.raises(FslmError, match=r"G.fst: it is binary; fstprint"):
            fslm.load(tmp_path / "G.fst")


def test_a_drawing_is_not_taken_for_its_automaton(tmp_path):
    from fslm.report.automaton_picture import draw_automaton

    draw_automaton(figure_one(), tmp_path / "a.dot")
    with pytest.raises(FslmError, match="it is a drawing"):
        fslm.load(tmp_path / "a.dot", normalize=True)


def test_writing_leaves_another_symbol_table_alone(tmp_path):
    table = tmp_path / "lm.syms"
    table.write_text(theirs := "<eps> 0\nb 1\na 2\n")
    spaced = fslm.Automaton.of({0: 1}, [(0, " ", 0, 0.5)], {0: 0.5})
    for automaton in (figure_one(), spaced):
        fslm.save(automaton, tmp_path / "lm.att")
        assert fslm.counterexample(fslm.load(tmp_path / "lm.att"), automaton) is None
        assert table.read_text() == theirs
    (tmp_path / "lm.att").unlink()
    with pytest.raises(FslmError, match=r"lm.att.syms is in the way"):
        fslm.save(figure_one(), tmp_path / "lm.att")


@pytest.mark.parametrize(
    ("text", "options", "expected", "warning"),
    [
        ("2 2\n2 0 1\n0\n", {}, ["0 1", ""], "--format pautomac"),
        ("2 2\n2 0 1\n0\n", {"format": "plain"}, ["2 2", "2 0 1", "0"], ""),
        ("3 2\n1 2 a b\n0 1 a\n1 0\n", {"format": "abbadingo"}, ["a b", ""], ""),
        ("2 2\n1 2 a b\n0 1 a\n", {}, ["a b"], "--format abbadingo"),
        ("ab\tTRUE\nba\tFALSE\n\ttrue\n", {"characters": True}, ["a b", ""], "--format labelled"),
        ("string,label\nab,1\nba,0\n", {"format": "labelled", "characters": True}, ["a b"], ""),
        ("1\t0 1\n0\t1 1\n", {"format": "Labeled"}, ["0 1"], ""),
        (
            "x,y\na,1\nb,No\n",
            {"characters": True},
            ["x , y", "a , 1", "b , N o"],
            "like .*labelled",
        ),
        ("1\ta b\n0\tb\n1\ta\n", {}, ["1 a b", "0 b", "1 a"], "like --format labelled"),
        ("1\ta b\n0\tb\n1\ta\n", {"format": "plain"}, ["1 a b", "0 b", "1 a"], ""),
        ("4 2\n2 0 1\n1 1\n0\n", {}, ["4 2", "2 0 1", "1 1", "0"], "like --format pautomac"),
        ("+ a b\n- b\n", {"format": "labelled"}, ["a b"], ""),
        ("abba\nb\n", {}, ["abba", "b"], "every string is one symbol.*--characters"),
        ("ab \r\nb\r\n", {"characters": True}, ["a b", "b"], ""),
        ("a b\n", {"characters": True}, ["a   b"], ""),
        ("a, b,,\nb\n", {"separator": ","}, ["a b", "b"], ""),
        ("caf\u00e9 x\ncafe\u0301 x\n", {}, ["caf\u00e9 x"] * 2, ""),
        ("caf\u00e9 x\n", {"alphabet": ["cafe\u0301", "x"]}, ["cafe\u0301 x"], ""),
        ("e\u0301a\n", {"characters": True}, ["\u00e9 a"], ""),
    ],
)
def test_strings(tmp_path, caplog, text, options, expected, warning):
    (tmp_path / "s.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert list(map(" ".join, fslm.read_strings(tmp_path / "s.txt.gz", **options))) == expected
    assert re.search(warning, caplog.text)
    assert bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [
        ("1 0 0\n0 1 1\n", "labelled", "first word or its last"),
        ("a\t1\nb\t0\nc\tmaybe\n", "labelled", "line 3: it has no label"),
        ("a\t0\n", "labelled", "no string is labelled as positive"),
        ("1 2\n1 2 a\n", "abbadingo", "line 2: it gives the length '2'"),
        ("20 2\n" + "1 0\n" * 12, None, "promises 20 strings, but 12 follow"),
    ],
)
def test_bad_strings(tmp_path, text, format, cause):
    (tmp_path / "s.txt").write_text(text)
    with pytest.raises(FslmError, match=f"s.txt: .*{cause}"):
        fslm.read_strings(tmp_path / "s.txt", format)
