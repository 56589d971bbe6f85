import shutil
import subprocess

import h5py
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import fslm
from fslm import Automaton, FslmError
from fslm.formats.strings import read_strings
from tests.support import all_strings, figure_one, shared_data, small_automaton

STRINGS = all_strings("ab", 5)
YAML = """# Figure 1
initial: {start: 1}
arcs:
  - [start, a, middle, 0.6]
  - [start, b, end, 0.4]
  - [middle, b, middle, 0.1]
  - [middle, a, end, 0.9]
  - [end, b, end, 0.7]
final: {end: 0.3}
"""
ATT = "".join(
    f"{line} {-np.log(p)}\n"
    for line, p in [
        *[("2 1 a", 0.6), ("2 0 b", 0.4), ("1 1 b", 0.1), ("1 0 a", 0.9), ("0 0 b", 0.7)],
        ("0", 0.3),
    ]
)


def load(folder, name, text, **options):
    (folder / name).write_bytes(text.encode())
    return fslm.load(folder / name, **options)


def assert_same_language(first, second, strings=STRINGS, tolerance=1e-13):
    np.testing.assert_allclose(first.log_probs(strings), second.log_probs(strings), atol=tolerance)


@pytest.mark.parametrize("suffix", [".yaml", ".att", ".h5", ".YML", ".ATT", ".H5"])
@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([0, 0.5]))
def test_a_round_trip_keeps_every_probability(tmp_path, suffix, seed, degree, missing):
    automaton = small_automaton(seed, degree=degree, missing=missing)
    fslm.save(automaton, tmp_path / f"a{suffix}")
    again = fslm.load(tmp_path / f"a{suffix}")
    assert again.alphabet == automaton.alphabet
    assert_same_language(automaton, again)
    if suffix.lower() != ".att":
        assert (again.arcs.weight == automaton.arcs.weight).all()


names = st.one_of(
    st.sampled_from(
        ["no", "on", "01", "1", "0", "1e3", "~", "null", "a,b", "#", "'", '"', "[", "é"]
    ),
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0εϵΕ"), min_size=1),
)


@pytest.mark.parametrize("suffix", [".yaml", ".att", ".h5"])
@given(st.lists(names, min_size=3, max_size=3, unique=True))
def test_what_is_written_can_be_read_whatever_the_names(tmp_path, suffix, labels):
    base = small_automaton(0, symbols=3)
    automaton = Automaton(labels, base.initial, base.final, base.arcs, state_names=labels)
    if suffix == ".att" and any(label.split() != [label] for label in labels):
        with pytest.raises(FslmError, match="white space"):
            fslm.save(automaton, tmp_path / "a.att")
        return
    fslm.save(automaton, tmp_path / f"a{suffix}")
    assert_same_language(automaton, fslm.load(tmp_path / f"a{suffix}"), all_strings(labels, 2))


def test_written_files_open_with_their_plain_libraries(tmp_path):
    automaton = Automaton.of({"no": 1}, [("no", "01", "no", 1e-20)], {"no": 1})
    for suffix in (".yaml", ".h5"):
        fslm.save(automaton, tmp_path / f"a{suffix}")
    assert yaml.safe_load((tmp_path / "a.yaml").read_text())["arcs"] == [["no", "01", "no", 1e-20]]
    with h5py.File(tmp_path / "a.h5") as file:
        assert (file["arcs/weight"][0], file.attrs["format_version"]) == (1e-20, 1)


@pytest.mark.parametrize(("name", "text"), [("a.yaml", YAML), ("a.att", ATT)])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.replace(", ", ",\t") if "," in text else text.replace(" ", "\t"),
        lambda text: text.replace(", ", ",    ") if "," in text else text.replace(" ", "   "),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text, change):
    assert_same_language(load(tmp_path, name, change(text)), figure_one())


def test_yaml_names_stay_text(tmp_path):
    text = "initial: {no: 1}\narcs: [[no, 01, on, 1/3], [no, 1, on, 2/3]]\nfinal: {on: 1}"
    automaton = load(tmp_path, "a.yaml", text)
    assert (set(automaton.alphabet), automaton.state_names) == ({"01", "1"}, ("no", "on"))
    assert np.exp(automaton.log_probs([["01"]])) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "text", ["5 0 x\n0 3 y\n3\n", "5 0 x x\n0 3 y y\n3\n", "5 0 x 0\n0 3 y\n3 0"]
)
def test_an_omitted_weight_is_one_and_the_first_line_starts(tmp_path, text):
    assert list(load(tmp_path, "a.att", text).log_probs(["xy", "y"])) == [0, -np.inf]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "", "the file is empty"),
        ("a.att", "\n \n", "the file is empty"),
        ("a.h5", "", "the file is empty"),
        ("a.h5", "text", "not an HDF5 file"),
        ("a.safetensors", "text", "not a checkpoint"),
        ("a.txt", ATT, "does not give its format"),
        ("a.yaml", YAML.replace("0.6", "0.5"), "state 'start'.*sum to 0.9.*--normalize"),
        ("a.yaml", YAML.replace("0.6", "x"), "line 4: 'x' is not a probability"),
        ("a.yaml", YAML.replace("0.6", "0,6"), "line 4: .*5 fields"),
        ("a.yaml", YAML.replace("0.6", "1e-400"), "line 4: .*too small"),
        ("a.yaml", YAML.replace("0.6]", "0.6"), "line [45]: .*(broken YAML|expected)"),
        ("a.yaml", YAML.replace("arcs", "arks"), "line 3: unknown key 'arks'; did you mean 'arcs'"),
        ("a.yaml", YAML + "alphabet: [a]", "symbol 'b' is outside the alphabet"),
        ("a.yaml", YAML + "final: {}", "line 10: 'final' is given twice"),
        ("a.yaml", YAML + "format_version: 2", "format version 2, newer"),
        ("a.yaml", YAML.replace("0.7", "1").replace("0.3", "0"), "the language is empty"),
        ("a.att", "0 1 a b 0\n1", "line 1: it is a transducer"),
        ("a.att", "0 1 a b\n1", "line 1: it is a transducer"),
        ("a.att", "0 1 1\n1 2 0\n2", "line 2: the label 0 .* epsilon to OpenFst"),
        ("a.att", "0 1 a 900\n1", "line 1: .*too small"),
        ("a.att", "0 1 a nan\n1", "line 1: 'nan' is not a -log weight"),
        ("a.pautomac", "I: (state)\n(0) 1\nT:\n(0,1) 1", "line 4: .*3 indices"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_names_the_file_the_place_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(FslmError, match=f"{name}: .*{message}"):
        load(tmp_path, name, text)


def test_normalize_rescales_each_state(tmp_path):
    text = YAML.replace("0.6", "6").replace("0.4", "4")
    assert_same_language(load(tmp_path, "a.yaml", text, normalize=True), figure_one())


def test_a_symbol_table_names_numbers_and_bounds_the_alphabet(tmp_path):
    (tmp_path / "table").write_text("nothing 0\nb 1\na 2\n")
    numbered = ATT.replace(" a ", " 2 ").replace(" b ", " 1 ")
    assert_same_language(
        load(tmp_path, "a.att", numbered, symbols=tmp_path / "table"), figure_one()
    )
    for label, message in [("c", "outside the symbol table"), ("nothing", "epsilon")]:
        with pytest.raises(FslmError, match=f"line 1: .*{message}"):
            load(tmp_path, "a.att", f"0 1 {label}\n1", symbols=tmp_path / "table")


def test_openfst_fixtures_are_refused_by_name():
    folder = shared_data("openfst")
    causes = {"compile_fst": "transducer", "dso_basic": "transducer", "print_p1": "epsilon"}
    for name, cause in causes.items():
        with pytest.raises(FslmError, match=rf"line \d: .*{cause}"):
            fslm.load(folder / f"{name}.txt", format="att")


def test_every_pautomac_model_reproduces_its_solution_through_each_format(tmp_path):
    models = sorted(shared_data("pautomac").glob("*.pautomac_model.txt"))
    assert models
    for path in models:
        automaton, number = fslm.load(path), path.name.split(".")[0]
        for suffix in (".yaml", ".h5", ".att"):  # each reads what the one before it kept
            fslm.save(automaton, tmp_path / f"a{suffix}")
            automaton = fslm.load(tmp_path / f"a{suffix}")
        p = np.exp(automaton.log_probs(read_strings(path.with_name(f"{number}.pautomac.test"))))
        solution = np.loadtxt(path.with_name(f"{number}.pautomac_solution.txt"), skiprows=1)
        np.testing.assert_allclose(p / p.sum(), solution, rtol=1e-7, err_msg=path.name)


@pytest.mark.skipif(not shutil.which("fstcompile"), reason="needs Debian's libfst-tools")
@pytest.mark.parametrize("degree", [1, 2])
def test_openfst_agrees(tmp_path, degree):
    def shell(command):
        return subprocess.check_output(["bash", "-o", "pipefail", "-c", command], cwd=tmp_path)

    automaton = small_automaton(5, degree=degree, stop=0.2)
    fslm.save(automaton, tmp_path / "a.att")
    compile_ = "fstcompile --acceptor --arc_type=log --isymbols=a.syms"
    shell(f"{compile_} a.att | fstarcsort > a.fst")
    for string in ["", "a", "abba", "bbbab"]:
        path = "".join(f"{i} {i + 1} {s}\n" for i, s in enumerate(string)) + f"{len(string)}\n"
        (tmp_path / "path").write_text(path)
        pipe = f"{compile_} path | fstcompose - a.fst | fstshortestdistance --reverse --delta=1e-12"
        assert -float(shell(pipe).split()[1]) == pytest.approx(
            automaton.log_probs([string])[0], abs=1e-5
        )
    named = "--isymbols=a.syms --osymbols=a.syms"
    for flags in ["", "--acceptor", named, f"--acceptor {named}"]:
        shell(f"fstprint {flags} a.fst > printed.att")
        printed = fslm.load(tmp_path / "printed.att", symbols=tmp_path / "a.syms")
        assert_same_language(automaton, printed, tolerance=1e-5)
