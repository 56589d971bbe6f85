import pytest
from hypothesis import given
from hypothesis import strategies as st

from fslm import FslmError, Strings
from fslm.formats.pautomac_solution import read_solution
from fslm.formats.strings import format_strings, read_strings


def saved(folder, text, name="strings.txt"):
    path = folder / name
    path.write_bytes(text.encode())
    return path


@given(
    st.lists(st.lists(st.sampled_from("012")), min_size=1), st.sampled_from(["plain", "pautomac"])
)
def test_round_trip(tmp_path, rows, format):
    path = saved(tmp_path, format_strings(Strings.of(rows, "012"), format))
    assert list(read_strings(path, format)) == [tuple(row) for row in rows]


@pytest.mark.parametrize("text", ["a b\n\nno\n", "\ufeffa b\r\n\r\nno\r\n", " a \t b \n \nno"])
def test_plain_files_as_people_save_them(tmp_path, text):
    assert list(read_strings(saved(tmp_path, text))) == [("a", "b"), (), ("no",)]


def test_the_name_marks_pautomac_and_its_header_gives_the_alphabet(tmp_path):
    strings = read_strings(saved(tmp_path, "2 11\r\n2 10 0\r\n0\r\n\r\n", "1.PAutomaC.train"))
    assert list(strings) == [("10", "0"), ()]
    assert strings.alphabet == tuple(map(str, range(11)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("a b\n", "line 1: a PAutomaC header"),
        ("3 2\n0\n0\n", "line 1: the header promises 3 strings, but 2"),
        ("2 2\n0\n3 1 1\n", "line 3: it gives the length '3', but 2"),
        ("1 2\n1 2\n", "line 2: the symbol '2' is outside the header's"),
    ],
)
def test_faults_name_the_file_and_line(tmp_path, text, message):
    with pytest.raises(FslmError, match=f"x.pautomac: {message}"):
        read_strings(saved(tmp_path, text, "x.pautomac"))


def test_symbols_that_cannot_be_read_or_written(tmp_path):
    with pytest.raises(FslmError, match="line 2: the symbol 'c' is outside the alphabet"):
        read_strings(saved(tmp_path, "a\nb c\n"), alphabet="ab")
    with pytest.raises(FslmError, match="white space"):
        format_strings(Strings.of([["new york"]]))
    with pytest.raises(FslmError, match="PAutomaC symbols"):
        format_strings(Strings.of(["a"]), "pautomac")


def test_solutions(tmp_path):
    assert read_solution(saved(tmp_path, "2\r\n0.25\r\n0.75\r\n")).tolist() == [0.25, 0.75]
    for text, message in [("3\n0.5\n0.5", "promises 3"), ("1\nx", "line 2"), ("1\nnan", "line 2")]:
        with pytest.raises(FslmError, match=message):
            read_solution(saved(tmp_path, text))
