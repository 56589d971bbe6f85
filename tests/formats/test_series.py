import pytest

from fslm import FslmError
from fslm.formats.series import read_series


def read(folder, text, column="Wind speed"):
    (folder / "series.csv").write_bytes(text.encode())
    return read_series(folder / "series.csv", column).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "t,Wind speed\n1,1.5\n2,-2\n",
        '723,"A STATION",NC\r\nt,WIND SPEED\r\n1,1.5\r\n2,-2',
        "\ufeffWind speed;\n\nt;wind  speed\n1;1,5\n;\n2;-2\n\n",
        "t\tWind speed\t\n1\t 1.5\t\n2\t−2e0\t\n",
        '"t", "Wind speed"\n"a, b", "1.5"\n"c", "-2"\n',
        "Wind speed\n1,5\n-2\n\n",
        't,note,Wind speed\n1,"calm,\nthen rain",1.5\n2,,-2\n',
        "wind speed,Wind speed\n9,1.5\n9,-2\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == [1.5, -2]


@pytest.mark.parametrize("value", ["1,200.50", "1.200,50", "1 200,5", "1\u202f200.5", "1'200.5"])
def test_thousands_that_cannot_be_decimals(tmp_path, value):
    assert read(tmp_path, f"t;Wind speed\n1;{value}\n2;7\n") == [1200.5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("t,Wind speed\n", "no values"),
        ("title\nt,Wind speed\n1,2\n2,\n3,4\n", "row 4.*missing"),
        ("t,Wind speed\n1,2\n2\n", "row 3.*missing"),
        ("Wind speed\n1\n\n3\n", "row 3.*missing"),
        ("t,Wind speed\n1,2\n2,NaN\n", "row 3.*'NaN' is not"),
        ("t,Wind speed\n1,2\n2,-9900\n", "row 3.*marks a missing value"),
        ('Wind speed,note\n1,ok\n2,"gusty\n3,ok\n4,ok\n', "row 3: a quote opens a cell"),
        ('Wind speed,note\n1,ok\n2,"\n3,"\n4,ok\n', "row 3: a quote opens a cell"),
        ('"Wind speed"\n"1",5\n"2",7\n', "row 2: 2 cells"),
        ("t,Wind speed\n1,2,5\n", "row 2: 3 cells"),
        ("t;Wind speed\n1;1,234\n2;980\n", "row 2.*decimals or thousands"),
        ("t,Wind speed\n1,2\nTotal,2\n", "row 3.*summary"),
        ("Wind speed,Wind speed\n1,2\n", "2 columns are named"),
        ("723,STATION,NC\ntime,gust\n1,2\n2,3\n", "there are 'time', 'gust'"),
        ("1,2\n3,4\n", "no row of column names"),
    ],
)
def test_faults_name_the_row(tmp_path, text, message):
    with pytest.raises(FslmError, match=f"series.csv: .*{message}"):
        read(tmp_path, text)
