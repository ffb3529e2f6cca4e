"""A page's numbered figures and tables, each also saved in the formats that a manuscript needs."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from markupsafe import Markup

from neurobraid.report import pages
from neurobraid.report.cells import Cell
from neurobraid.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PRINT_DPI = 300


class Gallery:
    """Numbers figures and tables in the order in which they are added, so add them in the page's order.

    Args:
        folder: The page's folder. Files go into its ``figures`` and ``tables``, beside whatever is there already.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.figures = 0
        self.tables = 0
        self._taken: set[str] = set()

    def address(self, subfolder: str, name: str) -> str:
        """A new path below the folder, with no suffix. ``name`` may hold any text of a user's."""
        stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
        address, copy = f"{subfolder}/{stem}", 1
        while address in self._taken:
            copy += 1
            address = f"{subfolder}/{stem}-{copy}"
        self._taken.add(address)
        (self.folder / subfolder).mkdir(parents=True, exist_ok=True)
        return address

    def figure(self, name: str, axes: Axes, title: str, caption: str) -> Markup:
        """Save the figure of these axes as SVG, PDF and PNG, and return its HTML. Call it inside ``drawing()``."""
        address, figure = self.address("figures", name), axes.get_figure(root=True)
        assert figure is not None
        layout = figure.get_layout_engine()
        if layout is not None:  # Once for all three formats.
            layout.execute(figure)
            figure.set_layout_engine(None)
        svg, pdf, png = (self.folder / f"{address}.{suffix}" for suffix in ("svg", "pdf", "png"))
        figure.savefig(svg, dpi=PRINT_DPI, metadata={"Date": None, "Creator": None, "Type": None})
        figure.savefig(pdf, dpi=PRINT_DPI, metadata={"CreationDate": None})
        figure.savefig(png, dpi=PRINT_DPI, pil_kwargs={"compress_level": 1})
        self.figures += 1
        url = "data:image/svg+xml;base64," + base64.b64encode(svg.read_bytes()).decode()
        return pages.part("figure", f"Figure {self.figures}. {title}", caption, url, address)

    def table(self, name: str, title: str, header: Sequence[str], rows: pages.Rows, about: str = "") -> Markup:
        """Save the table as CSV, with its numbers unrounded, and return its HTML. See ``pages.table``."""
        file = self.address("tables", name) + ".csv"
        write_csv(_frame(header, rows), self.folder / file)
        self.tables += 1
        return pages.table(f"Table {self.tables}. {title}", header, rows, about, file)


def _exact(cell: Cell | str) -> dict[str, Any]:
    if isinstance(cell, str):
        return {"": cell}
    if cell.exact is not None:
        return dict(cell.exact)
    return {"": f"{cell.text} ({cell.below})" if cell.below else cell.text}


def _frame(header: Sequence[str], rows: pages.Rows) -> pd.DataFrame:
    columns = []
    for place, name in enumerate(header):
        values = pd.DataFrame([_exact(row[place]) for row in rows])
        columns.append(values.set_axis([f"{name} {suffix}".strip() for suffix in values.columns], axis=1))
    return pd.concat(columns, axis=1)
