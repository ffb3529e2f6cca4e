"""CSV files that are safe to open in a spreadsheet."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from neurobraid.files import atomic
from neurobraid.tables.spelling import FORMULA, is_number

if TYPE_CHECKING:
    import pandas as pd

_NEEDS_QUOTES = re.compile(r'[,;|\t"\r\n]')


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame without its index. Text that a spreadsheet would evaluate gains an apostrophe before it.

    The file appears whole or not at all, and ``read_table`` gives the text back without the apostrophe.
    """
    columns = []
    for name, column in frame.items():
        spell = str if column.dtype.kind in "biuf" else _cell
        cells = ("" if gap else spell(value) for value, gap in zip(column.array, column.isna().tolist(), strict=True))
        columns.append([_cell(name), *cells])
    with atomic(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(",".join(row) + "\n" for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    """Any delimiter is quoted, since a spreadsheet set to another language splits at semicolons or tabs."""
    text = str(value)
    if FORMULA.match(text) and not is_number(text, "."):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
