import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from neurobraid.errors import InputError
from neurobraid.tables import read_array, read_numbers

quick = settings(derandomize=True, max_examples=80, deadline=None, database=None)
SERIES = np.random.default_rng(0).normal(size=(9, 4)) * 900
NAMES = ("Left insula", "Pons, ventral", "c", "d")


def read(folder, text, **options):
    (path := folder / "numbers.txt").write_bytes(text.encode())
    return read_array(path, **options)


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), ("\t", "."), (" ", "."), (";", ","), ("\t", ","), (",", ",")])
@pytest.mark.parametrize("names", [None, NAMES, (0, 1, 2, 3), (2001, 2002, 2101, 2102)])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("square", [False, True])
def test_whatever_pandas_writes_is_read_exactly(tmp_path, sep, decimal, names, index, square):
    values = np.corrcoef(SERIES.T) if square else SERIES
    frame = pd.DataFrame(values, names if square else None, names)
    text = frame.to_csv(sep=sep, decimal=decimal, header=names is not None, index=index)
    numbers = read(tmp_path, text, square=square)
    np.testing.assert_array_equal(numbers.values, values)
    assert numbers.columns == tuple(map(str, names or ()))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("#1\t#2\t#3\n1.5\t-2\t3\n4\tn/a\t6\n", ("1", "2", "3")),
        ("# made by a tool of ours\n# a b c\n  1.5   -2.  +3 \n  4  nan  .6e1\n", ("a", "b", "c")),
        ("\ufeffRun 1;;\r\n;;\r\na;b;c\r\n1,5;-2;3\r\n;;\r\n4;;6\r\n", ("a", "b", "c")),
        ("1.5,-2,3,\n4,NA,6,\n", ()),
        ('"a","b","c"\n"r1",1.5,-2,3\n"r2",4,NA,6\n', ("a", "b", "c")),
        ("time,a,b,c\n0.0,1.5,-2,3\n2.5,4,,6\n", ("a", "b", "c")),
        ("a,b,c\n-,-,-\n1.5,-2,3\n4,#N/A,6\n\nSaved on Monday\n", ("a", "b", "c")),
    ],
)
def test_headers_comments_and_gaps_are_told_from_values(tmp_path, text, names):
    numbers = read(tmp_path, text)
    np.testing.assert_array_equal(numbers.values, [[1.5, -2, 3], [4, np.nan, 6]])
    assert numbers.columns == names


def test_whole_numbers_are_values_when_the_matrix_is_square_with_them(tmp_path):
    distances = np.abs(np.subtract.outer(range(6), range(6)))
    text = pd.DataFrame(distances).to_csv(header=False, index=False)
    np.testing.assert_array_equal(read(tmp_path, text, square=True).values, distances)
    np.testing.assert_array_equal(read(tmp_path, "0,1,2,3,4,5\n" + text, square=True).values, distances)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_names_survive_the_encodings_that_excel_writes(tmp_path, encoding):
    names = ["Pr\N{LATIN SMALL LETTER E WITH ACUTE}cun\N{LATIN SMALL LETTER E WITH ACUTE}us", "b", "c", "d"]
    pd.DataFrame(SERIES, columns=names).to_csv(tmp_path / "a.txt", sep="\t", index=False, encoding=encoding)
    values, found = read_numbers(tmp_path / "a.txt")
    assert (values.tolist(), list(found)) == (SERIES.tolist(), names)


@pytest.mark.parametrize("sep", [",", "\t", " "])
@pytest.mark.parametrize("index", [False, True])
def test_a_last_column_of_names_or_remarks_is_no_region(tmp_path, sep, index):
    frame = pd.DataFrame(np.corrcoef(SERIES.T), NAMES, NAMES).assign(note="checked" if index else NAMES)
    numbers = read(tmp_path, frame.to_csv(sep=sep, index=index, index_label="region"), square=True)
    np.testing.assert_array_equal(numbers.values, np.corrcoef(SERIES.T))
    assert numbers.rows == numbers.columns == NAMES


def test_a_gap_in_the_corner_does_not_turn_counts_into_region_numbers(tmp_path):
    numbers = read(tmp_path, "NaN,40,7,19\n40,0,3,5\n7,3,0,8\n19,5,8,0\n", square=True)
    assert numbers.values[0, 1:].tolist() == [40, 7, 19]


def test_a_workbook_is_read_like_text(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([NAMES, *SERIES.tolist()], 2):
            sheet.write_row(line, 1, row)
    values, names = read_numbers(path)
    np.testing.assert_allclose(values, SERIES, rtol=1e-13)
    assert names == NAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,oops,3\n4,5,6\n7,8,9\n", 'line 1, column 2: "oops"'),
        ("a,b,c\n1,2,3\n4,true,6\n", 'line 3, column 2: "true"'),
        ("1.5,2,3\n4,5,6\n7,8", "line 3 has 2 values"),
        ("1,234\t5\n6\t7\n", "could be 1.234 or 1234"),
        ("0;1.204;987\n1.204;0;5\n987;5;0\n", "line 1, column 2.*could be 1204 or 1.204"),
        ("a,b,c\n", "no rows of numbers"),
        pytest.param("0.5,0.5\n" * 50_002, "limit is 50,000", id="rows"),
    ],
)
def test_bad_text_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([[{}]]), "pickled"), (np.ones(4), r"shape \(4,\)"), (np.ones((2, 2), complex), "real numbers")],
)
def test_an_npy_file_must_hold_a_plain_table(tmp_path, array, message):
    np.save(path := tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read_numbers(path)


@pytest.mark.parametrize("size", [100, 10**6, 10**30])
def test_an_npy_header_that_claims_more_than_is_there_is_refused(tmp_path, size):
    with (path := tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (size, size)})
        file.write(bytes(64))
    with pytest.raises(InputError, match="cut short"):
        read_numbers(path)


def test_real_1d_files_agree_with_numpy(data):
    path = next((data / "abide" / "original").glob("*.1D"))
    values, names = read_numbers(path)
    np.testing.assert_array_equal(values, np.loadtxt(path))
    assert names == tuple(map(str, range(1, 201)))


@quick
@given(arrays(float, (4, 4), elements=st.floats(allow_nan=False)), st.sampled_from(",;\t "), st.booleans())
def test_any_matrix_comes_back_bit_for_bit(tmp_path_factory, matrix, sep, named):
    text = pd.DataFrame(matrix, NAMES, NAMES).to_csv(sep=sep, header=named, index=named)
    np.testing.assert_array_equal(read(tmp_path_factory.getbasetemp(), text, square=True).values, matrix)


@quick
@given(st.text(st.sampled_from('a01.,;\t\n\n "#-'), max_size=30), st.booleans())
def test_any_file_is_read_or_refused_but_never_crashes(tmp_path_factory, text, square):
    try:
        assert read(tmp_path_factory.getbasetemp(), text, square=square).values.ndim == 2
    except InputError as error:
        assert len(error.lines) == 1
