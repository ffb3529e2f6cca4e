"""``neurobraid compare``."""

from pathlib import Path
from typing import Annotated

import typer

PAGE = "comparison.html"


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="The output folders of finished studies.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="An .html file, or a folder for it.")] = Path(PAGE),
) -> None:
    """Test whether runs on the same people and folds differ, and write one page."""
    from neurobraid.report.comparison import write_comparison
    from neurobraid.results.runs import compare_runs

    comparison = compare_runs(runs)
    page = output if output.suffix.lower() in (".html", ".htm") else output / PAGE
    write_comparison(comparison, page)
    for line in (comparison["verdict"], *comparison["cautions"], f"See {page}."):
        typer.echo(line)
