"""Workbooks in xlsx, xls and ods, as rows of text."""

import datetime
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from neurobraid import limits
from neurobraid.errors import InputError
from neurobraid.tables.text import SMALLER, Row, check_size, read_bytes, tidy

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_COLUMN = re.compile(rb"""[<:]c\s(?:[^>]*?\s)?r\s*=\s*["']([A-Za-z]+)[^>]*[^/>]>""")
_ROW = re.compile(rb"""[<:]c\s(?:[^>]*?\s)?r\s*=\s*["'][A-Za-z]+([0-9]+)[^>]*[^/>]>""")
_STRINGS = re.compile(rb"""uniqueCount\s*=\s*["']([0-9]+)""")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, EOFError, RuntimeError, OSError)


def is_workbook(path: Path) -> bool:
    """Whether a file starts as a workbook does, whatever its name."""
    return read_bytes(path, 4) in (_ZIP, _OLD_OFFICE)


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The rows that are not empty, for each visible sheet that has some.

    Raises:
        InputError: The workbook is damaged, locked, empty or past a limit.
    """
    try:
        is_ods = False
        if read_bytes(path, 4) == _ZIP:  # An xls file cannot hold more cells than the limit.
            with zipfile.ZipFile(path) as archive:
                is_ods = "content.xml" in archive.namelist()
                unpacked = sum(part.file_size for part in archive.infolist())
                limits.check(unpacked, limits.TABLE_BYTES, "unpacked bytes", SMALLER)
                # Calamine sets memory aside for the rectangle around all filled cells, so that is measured first.
                (_check_ods if is_ods else _check_xlsx)(archive)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {}
        for about in book.sheets_metadata:
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
                sheets[about.name] = _rows(sheet, [] if is_ods else sheet.merged_cell_ranges)
    except PasswordError:
        raise InputError("the workbook has a password. Save a copy with none.") from None
    except (*_DAMAGE, UnicodeError):
        raise InputError("the workbook is damaged, cut short or has a password. Save or copy it again.") from None
    if not any(sheets.values()):
        raise InputError("the workbook is empty. Check that it is the right file.")
    return {name: rows for name, rows in sheets.items() if rows}


def _check_xlsx(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in map(str.lower, archive.namelist()):
        raise InputError("this archive is no xlsx or ods workbook. Unpack it, or save it as xlsx or CSV.")
    for part in archive.infolist():
        xml = archive.read(part)
        if strings := _STRINGS.search(xml, 0, 4096):
            limits.check(int(strings[1][:18]), limits.CELLS, "texts", SMALLER)
        letters = set(_COLUMN.findall(xml)) if b"sheetData" in xml else set()
        if letters:
            last = max(letters, key=lambda name: (len(name), name.upper())).upper()[:8]
            columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(last)))
            check_size(max((int(row[:18]) for row in set(_ROW.findall(xml))), default=0), columns)


def _check_ods(archive: zipfile.ZipFile) -> None:
    """An ods file stores a run of equal rows or cells once, with a count."""

    def repeats(element: ElementTree.Element, of: str) -> int:
        count = element.get(f"{_ODS}number-{of}-repeated", "1")
        return int(count[:18]) if count.isdecimal() else 1

    rows = widest = 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_ODS}table":
            rows = widest = 0
        elif element.tag == f"{_ODS}table-row":
            rows += repeats(element, "rows")
            columns = 0
            for cell in element:
                columns += repeats(cell, "columns")
                if len(cell) or any(name.endswith("value-type") for name in cell.attrib):
                    widest = max(widest, columns)
                    check_size(rows, widest)
            element.clear()


def _rows(sheet: CalamineSheet, merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> list[Row]:
    grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, right) in merged:
        if left == right and top < len(grid) and left < len(grid[top]):  # One subject or label over several visits.
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left] if any(row) else ""
    return [Row(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]


def _text(value: Any) -> str:
    """A cell as Excel shows it by default: the number 7 is "7"."""
    match value:
        case str():
            return tidy(value)
        case bool():
            return str(value).upper()
        case float():
            return str(int(value)) if value.is_integer() else f"{value:.15g}"
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
        case CellError():
            return value.value
    return str(value)
