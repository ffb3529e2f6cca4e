"""The page of ``neurobraid compare``."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from neurobraid.errors import InputError
from neurobraid.report import cells, pages

MARK = b'id="comparison-of-runs"'
"""Only a file that holds this is ever replaced."""
LISTED_FOLDS = 50


def write_comparison(comparison: Mapping[str, Any], path: Path) -> None:
    """Write what ``compare_runs`` gave as one offline page. Raises InputError rather than replace any other file."""
    if path.exists() and (not path.is_file() or MARK not in path.read_bytes()):
        raise InputError(f"{path} is there already, and is not an earlier comparison. Give another --output.")
    path.parent.mkdir(parents=True, exist_ok=True)
    pages.write_page(path, "compare.html", comparison=comparison, tables=list(_tables(comparison)))


def _tables(comparison: Mapping[str, Any]) -> Iterator[Markup]:
    runs, measures, key = comparison["runs"], comparison["measures"], comparison["measure"]
    main = measures[key]

    headline = {name: about for name, about in measures.items() if about["headline"]}
    rows: list[list[cells.Cell | str]] = [
        [
            cells.Cell(name, f"{run['model']} on {', '.join(run['scored_on'])}", look="text"),
            *(cells.estimate(run[one], about["digits"]) for one, about in headline.items()),
        ]
        for name, run in runs.items()
    ]
    header = ["Run", *(about["title"] for about in headline.values())]
    about = "Below each estimate is its 95% interval."
    if len(comparison["classes"]) == 2:
        about += f" The positive class is {comparison['classes'][1]}."
    yield pages.table("Each run's own model", header, rows, about)

    has_sites = comparison["pairs"][0]["within_sites"] is not None
    header = ["Pair", f"Difference in {main['title']}", "p", "Adjusted p"]
    if has_sites:
        header += [f"Difference in {comparison['association']['title']} within sites", "Its adjusted p"]
    rows = []
    for pair in comparison["pairs"]:
        row: list[cells.Cell | str] = [f"{pair['first']} less {pair['second']}"]
        row.append(cells.estimate(pair["difference"], main["digits"], signed=True))
        row += [cells.p_value(pair["p"]), cells.p_value(pair["p_holm"])]
        if has_sites:
            within = pair["within_sites"]
            row += [cells.estimate(within["difference"], signed=True), cells.p_value(within["p_holm"])]
        rows.append([*row, f"{pair['first']} is better" if pair["direction"] > 0 else "no difference shown"])
    about = (
        "The tests pair each person with themselves. Their variances are multiplied by "
        f"{comparison['overlap']:.2f} for the overlap of training sets, and Holm's method adjusts p over all pairs."
    )
    yield pages.table("Paired comparisons", [*header, "Finding"], rows, about)

    by_fold = list(zip(*(run["folds"] for run in runs.values()), strict=True))
    if 1 < len(by_fold) <= LISTED_FOLDS:
        repeated = by_fold[0][0]["repeat"] != by_fold[-1][0]["repeat"]
        rows = [
            [
                f"{folds[0]['fold']}, repeat {folds[0]['repeat']}" if repeated else folds[0]["fold"],
                cells.count(folds[0]["people"]),
                *(cells.number(fold[key], main["digits"]) for fold in folds),
            ]
            for folds in sorted(
                by_fold, key=lambda folds: (folds[0]["repeat"], len(folds[0]["fold"]), folds[0]["fold"])
            )
        ]
        yield pages.table(f"{main['title']} in each test fold", ["Fold", "People", *runs], rows)
