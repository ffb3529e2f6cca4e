import csv
import datetime
import zipfile

import pandas as pd
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from neurobraid import limits
from neurobraid.errors import InputError
from neurobraid.tables import read_table, resolve, write_csv

quick = settings(derandomize=True, max_examples=80, deadline=None, database=None)
CLEAN = "subject,label,age\n007,None,34.5\n7,ms,41\n1E3,ms,\nNA,control,58.25\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(folder, text, expect=("subject",)):
    (path := folder / "sheet.csv").write_bytes(text.encode())
    return read_table(path, expect=expect)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
    return path


@pytest.mark.parametrize("expect", [(), ("subject",)])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        "Our study, all sites, 2024\nBy A, B, C\n\n" + EUROPEAN,
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Our study,,\nExported,2024,\n,,\n" + CLEAN + ",,\n,,\n",
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("subject,label,age", " Subject , LABEL,Age\u00a0").replace(",ms", ", ms "),
        CLEAN.replace("34.5", '"34,5"').replace("58.25", '"58,25"'),
        CLEAN.replace("ms,\n", "ms,n/a\n"),
        CLEAN.replace("ms,\n", "ms\n"),
        CLEAN.replace("age\n", "age\n,,(years)\n") + "Mean,,44.6\n\nAges are at the scan.\n",
        CLEAN.replace("1E3", "subject,label,age\n1E3"),
    ],
)
def test_every_way_to_save_a_table_gives_the_clean_one(tmp_path, text, expect):
    table = read(tmp_path, text, expect)
    assert table.cells("subject") == ["007", "7", "1E3", "NA"]
    assert table.values("label") == ["None", "ms", "ms", "control"]
    assert table.values("age") == ["34.5", "41", "", "58.25"]


def test_lines_are_those_of_the_file_and_skipped_text_is_noted(tmp_path):
    table = read(tmp_path, 'Title\n\nsubject,note\na,"two\nlines"\n\nb,1\nTotal,1\n')
    assert table.lines == (4, 7)
    assert "line 3" in table.notes[0]
    assert "line 8" in table.notes[1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], ["1.234", "0.5"]),
        (["1,234", "0.5"], ["1234", "0.5"]),
        (["1.234", "1.234,5"], ["1234", "1234.5"]),
        (["1 234,5", "\u22122"], ["1234.5", "-2"]),
        (["1.234", "-"], ["1.234", ""]),
        (["+", "-"], ["+", "-"]),
    ],
)
def test_a_column_proves_its_own_decimal_mark(tmp_path, cells, values):
    assert read(tmp_path, "subject\tx\n" + "".join(f"s\t{cell}\n" for cell in cells)).values("x") == values


@pytest.mark.parametrize(
    "text", ["subject\tx\na\t7\nb\t1,234\n", "subject;x\na;987\nb;1.234\n", 'subject,x,y\na,7,"0,5"\nb,1.234,1\n']
)
def test_a_number_with_two_readings_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r'line 3, column "x": "1.234" could be'):
        read(tmp_path, text).values("x")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"subject,label\n", "no rows below the header"),
        (b"subject,age,x\na,1,5,2\nb,2,3\n", "line 2 has 4 cells"),
        (b"subject,age,x\na,1,5,\nb,2,\nc,3,\n", "line 2 has 4 cells"),
        (b"subject,age,x\na,1,2\nb,2", "line 3 has 2 cells"),
        (b'subject,x\na,"open\nb,2\nc,3\n', "line 2 has an unclosed quotation mark"),
        (b"subject\0\x81\x8d", "is not text"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0 old", "damaged"),
        (b"$FL2@(#) IBM SPSS\0", "an SPSS file"),
        (b"<html><table><tr><td>subject", "HTML"),
        pytest.param(b"subject\n" + b"a\n" * (limits.ROWS + 1), "more than 200,000 rows", id="rows"),
        pytest.param(b"subject" + b",a" * limits.COLUMNS + b"\n", "5,001 columns", id="columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(path, expect=["subject"])


def test_an_unknown_or_repeated_column_is_refused(tmp_path):
    table = read(tmp_path, "subject,age,age\na,1,2\n")
    with pytest.raises(InputError, match='Did you mean "subject"'):
        table.cells("subjct")
    with pytest.raises(InputError, match="2 columns"):
        table.cells("age")


def test_a_workbook_gives_the_text_that_excel_shows(tmp_path):
    rows = [["Title"], [], ["subject", "x"], [7, 0.1 + 0.2], ["007", datetime.date(2024, 3, 1)], ["NA", True]]
    table = read_table(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=rows), expect=["subject"])
    assert table.cells("subject") == ["7", "007", "NA"]
    assert table.cells("x") == ["0.3", "2024-03-01", "TRUE"]
    assert table.lines == (4, 5, 6)


def save_xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for line, row in enumerate(rows):
        for place, cell in enumerate(row):
            style = xlwt.easyxf(num_format_str="D-MMM-YY" if isinstance(cell, datetime.date) else "General")
            sheet.write(line, place, cell, style)
    book.save(path)


def save_ods(path, rows):
    pd.DataFrame(rows, dtype=object).to_excel(path, engine="odf", header=False, index=False)


@pytest.mark.parametrize(("name", "save"), [("a.xls", save_xls), ("a.ods", save_ods)])
def test_xls_and_ods_give_their_csv_twin_or_one_line_if_damaged(tmp_path, name, save):
    rows = [["Title"], ["subject", "größe", "seen"], ["007", 1.25, datetime.date(2024, 3, 1)], [7, "#NULL!", "-"]]
    save(path := tmp_path / name, rows)
    table, twin = read_table(path), read(tmp_path, "Title\nsubject,größe,seen\n007,1.25,2024-03-01\n7,#NULL!,-\n")
    assert (table.columns, table.lines, table.contents) == (twin.columns, twin.lines, twin.contents)
    assert table.values("größe") == ["1.25", ""]
    whole = path.read_bytes()
    for kept in range(8, len(whole) * 3 // 4, len(whole) // 20):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match="damaged"):
            read_table(path)


def test_a_small_ods_file_that_repeats_a_row_a_million_times_is_refused(tmp_path):
    save_ods(tmp_path / "a.ods", [["subject", "x"], ["a", 1]])
    with zipfile.ZipFile(tmp_path / "a.ods") as source, zipfile.ZipFile(tmp_path / "b.ods", "w") as target:
        for name in source.namelist():
            repeated = b'<table:table-row table:number-rows-repeated="1000000">'
            target.writestr(name, source.read(name).replace(b"<table:table-row>", repeated))
    with pytest.raises(InputError, match="1,000,000 rows"):
        read_table(tmp_path / "b.ods")


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_point_groups_thousands_where_another_column_has_a_decimal_comma(tmp_path, delimiter):
    text = "subject;volume;age\n" + "a;987;60\n" * 1500 + "b;1.204;61,5\n"
    assert read(tmp_path, text.replace(";", delimiter)).values("volume")[-2:] == ["987", "1204"]


def test_three_decimals_in_a_semicolon_table_with_no_decimal_comma_are_decimals(tmp_path):
    assert read(tmp_path, "subject;thickness\na;2.345\nb;3\n").values("thickness") == ["2.345", "3"]


def test_a_subject_merged_over_visits_belongs_to_each(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["subject", "visit"])
        sheet.merge_range(1, 0, 2, 0, "a")
        sheet.write_column(1, 1, [1, 2])
    assert read_table(path).cells("subject") == ["a", "a"]


def test_two_sheets_that_could_be_the_table_are_refused(tmp_path):
    rows = [["subject", "x"], ["a", 1]]
    with pytest.raises(InputError, match='"patients" and "controls"'):
        read_table(workbook(tmp_path / "a.xlsx", patients=rows, controls=rows), expect=["subject"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'r="B2"', b'r="XFD1048576"', "1,048,576 rows"),
        (b'r="B2"', b'r="ALL100000"', "100,000,000 cells"),
        (b'uniqueCount="3"', b'uniqueCount="9999999999"', "texts"),
    ],
)
def test_a_small_workbook_that_claims_a_huge_size_is_refused(tmp_path, old, new, message):
    honest = workbook(tmp_path / "a.xlsx", data=[["subject", "x"], ["a", 1]])
    with zipfile.ZipFile(honest) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "b.xlsx")


def test_windows_paths_resolve_beside_the_table(tmp_path):
    assert resolve('".\\scans\\a.nii"', tmp_path) == tmp_path / "scans" / "a.nii"
    with pytest.raises(InputError, match="relative to the table"):
        resolve("C:\\study\\a.nii", tmp_path)


def test_written_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    names = ["=SUM(A1)", "@x", "+a", "-1+1", "\t=1"]
    write_csv(pd.DataFrame({"=head": names, "x": [-1.5, 0.1, None, 2, 3]}), path := tmp_path / "out.csv")
    header, *rows = csv.reader(path.read_text().splitlines())
    assert header == ["'=head", "x"]
    assert [row[0] for row in rows] == ["'" + name for name in names]
    assert [row[1] for row in rows] == ["-1.5", "0.1", "", "2.0", "3.0"]


texts = st.text(st.sampled_from("aZ07é.,;|\t\n \"'=+-@#$<>"), max_size=8).map(str.strip)


@quick
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=5))
def test_any_text_survives_writing_and_reading(tmp_path_factory, rows):
    frame = pd.DataFrame([(*row, "ms") for row in rows], columns=["subject", "note", "label"])
    write_csv(frame, path := tmp_path_factory.getbasetemp() / "round.csv")
    table = read_table(path, expect=["subject"])
    assert list(zip(table.cells("subject"), table.cells("note"), strict=True)) == rows


@quick
@given(
    st.lists(st.integers(-(10**7), 10**7).map(lambda cents: cents / 100), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    st.sampled_from(["", "\ufeff", "A title, and more\n\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_numbers_do_not_depend_on_how_the_table_was_saved(tmp_path_factory, numbers, marks, start, ending):
    delimiter, decimal = marks
    lines = [f"subject{delimiter}x", *(f"s{delimiter}{number}".replace(".", decimal) for number in numbers)]
    table = read(tmp_path_factory.getbasetemp(), start + ending.join(lines))
    assert list(map(float, table.values("x"))) == numbers


@quick
@given(st.text(st.sampled_from('a1.,;\t\n\r "#\0'), max_size=30), st.sampled_from([(), ("a",)]))
def test_any_file_is_read_or_refused_but_never_crashes(tmp_path_factory, text, expect):
    try:
        table = read(tmp_path_factory.getbasetemp(), text, expect)
        assert all(len(table.values(name)) == len(table) for name in table.columns)
    except InputError as error:
        assert len(error.lines) == 1


def test_a_frame_gives_the_cells_of_its_own_csv_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(
        {
            "subject": ["007", "NA", ' a,"b"'],
            "label": [1.0, None, 0.0],
            "exact": [0.1 + 0.2, 1e-320, 1 / 3],
            "single": pd.array([0.1, None, 3], dtype="Float32"),
            "count": pd.array([1, pd.NA, 3], dtype="Int64"),
            "seen": pd.to_datetime(["2024-03-01", None, "2024-03-02"]),
            7: [True, False, None],
        }
    )
    frame.to_csv("saved.csv", index=False)
    table, saved = read_table(frame.set_index("subject")), read_table(tmp_path / "saved.csv")
    assert (table.columns, table.contents) == (saved.columns, saved.contents)
    assert list(map(float, table.values("exact"))) == frame["exact"].tolist()
    assert (table.path.parent, table.name, table.place(0), saved.place(0)) == (tmp_path, "the table", "row 1", "line 2")


@quick
@given(
    st.text(st.sampled_from("aZ1 éüßÅµ°€"), max_size=12), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
)
def test_text_is_the_same_in_each_encoding_that_excel_saves(tmp_path_factory, text, encoding):
    (path := tmp_path_factory.getbasetemp() / "encoded.txt").write_text(f"subject\tgröße\r\n<{text}>\t1\r\n", encoding)
    table = read_table(path)
    assert (table.columns, table.contents) == (("subject", "größe"), ((f"<{text}>",), ("1",)))
