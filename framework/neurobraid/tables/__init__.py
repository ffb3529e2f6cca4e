"""Tables as people save them: cohort sheets, matrices and time series."""

from neurobraid.tables.arrays import Numbers, read_array, read_numbers
from neurobraid.tables.gaps import Missing, gap_codes, without_codes
from neurobraid.tables.paths import SEPARATOR, resolve
from neurobraid.tables.reading import read_table
from neurobraid.tables.spelling import casefold, category_key, is_gap, is_number, is_unknown
from neurobraid.tables.table import Table
from neurobraid.tables.text import decode
from neurobraid.tables.writing import write_csv

__all__ = [
    "SEPARATOR",
    "Missing",
    "Numbers",
    "Table",
    "casefold",
    "category_key",
    "decode",
    "gap_codes",
    "is_gap",
    "is_number",
    "is_unknown",
    "read_array",
    "read_numbers",
    "read_table",
    "resolve",
    "without_codes",
    "write_csv",
]
