"""Who was in the study: their flow, and their characteristics by outcome."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from neurobraid.report import cells, pages
from neurobraid.report.cells import Cell
from neurobraid.report.gallery import Gallery
from neurobraid.results.confounds import numbers
from neurobraid.results.wording import ABSENT, brief, counted, listed

if TYPE_CHECKING:
    from neurobraid.results.result import Result

CATEGORIES = 8
"""Of one covariate. Rarer ones are counted together."""
FEATURES = 20
"""A view with more is not listed feature by feature."""

_Row = list[Cell | str]


def outcome_groups(visits: pd.DataFrame, task: str, classes: Sequence[str] = ()) -> pd.Categorical:
    """For each visit, the group by which tables are divided: its class, its half of the label, or its event."""
    if task == "classification":
        return pd.Categorical(visits["label"], classes or sorted(set(visits["label"].dropna()) - {""}))
    if task == "survival":
        return pd.Categorical(visits["event"].map({0: "Censored", 1: "Event seen"}), ["Censored", "Event seen"])
    labels = pd.to_numeric(visits["label"], errors="coerce")
    median = labels.median()
    return pd.cut(
        labels, [-np.inf, median, np.inf], labels=[f"Label up to {brief(median)}", f"Label above {brief(median)}"]
    ).array


def makeup(counts: Mapping[str, Any]) -> str:
    """What a headcount of ``metrics.json`` says of the outcome, such as ``30 control and 30 patient``."""
    if "events" in counts:
        return counted(counts["events"], "event")
    if "mean" in counts:
        places = cells.decimals([counts["mean"], counts["sd"]])
        return f"mean {cells.rounded(counts['mean'], places)}, SD {cells.rounded(counts['sd'], places)}"
    return listed(f"{count:,} {name}" for name, count in counts["classes"].items())


def participants(gallery: Gallery, result: Result) -> list[Markup]:
    """The section's blocks."""
    groups = outcome_groups(result.visits, result.task, result.classes)
    header = ["Characteristic", *groups.categories, "All"]
    about = "Each person counts once, at their first visit."
    table = gallery.table("characteristics", "Characteristics", header, list(_characteristics(result, groups)), about)
    return [table] if result.metrics["validation"] == "external" else [_flow(result), table]


def people_by_site(gallery: Gallery, result: Result) -> list[Markup]:
    """A table of each site's people by outcome, where there are several sites."""
    groups = outcome_groups(result.visits, result.task, result.classes)
    first = result.visits.assign(group=groups).drop_duplicates(["subject", "site"])
    if first["site"].nunique() < 2:
        return []
    rows = [
        [site or "not recorded", *(cells.share(count, counts.sum()) for count in counts), cells.count(counts.sum())]
        for site, counts in pd.crosstab(first["site"], first["group"], dropna=False).iterrows()
    ]
    about = "Where the outcome differs between sites, a scanner's signature can pass for it."
    return [gallery.table("sites", "People by site", ["Site", *groups.categories, "All"], rows, about)]


def _flow(result: Result) -> Markup:
    cohort, tested = result.metrics["cohort"], result.metrics["tested"]
    folds = result.metrics["models"][result.metrics["model"]]["folds"]
    excluded, repeats = list(dict.fromkeys(result.excluded)), len({fold["repeat"] for fold in folds})
    visits = f", with {counted(cohort['visits'], 'visit')}" if cohort["visits"] > cohort["people"] else ""
    design = counted(len({fold["fold"] for fold in folds}), "test set")
    if repeats > 1:
        design += f", for each of {repeats} repeats"
    untested, aside = cohort["visits"] - tested["visits"] - len(result.unscored), ""
    if result.unscored:
        who = listed(dict.fromkeys(result.unscored), 8)
        aside = f"{counted(len(result.unscored), 'visit')} with no view that is scored, so never tested: {who}. "
    if untested > 0:
        aside += f"{counted(untested, 'visit')} in the training and validation sets only."
    left_out = f"{len(excluded):,} excluded by the study: {listed(excluded, 8)}" if excluded else ""
    steps = [
        (len({*result.visits["subject"], *excluded}), "in the cohort table", "", left_out),
        (cohort["people"], f"analysed{visits}", makeup(cohort), aside),
        (tested["people"], f"tested, in {design}", makeup(tested), ""),
    ]
    return pages.part("flow", steps)


def _characteristics(result: Result, groups: pd.Categorical) -> Iterator[_Row]:
    first = ~result.visits["subject"].duplicated().to_numpy()

    def parts(column: pd.Series) -> list[pd.Series]:
        """The first visits' cells in each group, and then in all."""
        return [*(column[first & (groups == name)] for name in groups.categories), column[first]]

    yield ["People", *(cells.count(len(part)) for part in parts(result.visits["subject"]))]
    if not first.all():
        yield ["Visits", *map(cells.count, groups.value_counts()), cells.count(len(first))]
    known = {str(name).casefold() for name in result.covariates}
    if not result.classes:
        name = str(result.settings.get("label", "label"))
        yield from _numeric(name, parts(result.visits["label"].astype(float)))
    for name, column in result.covariates.items():
        values = numbers(column)
        yield from _categorical(str(name), parts(column)) if values is None else _numeric(str(name), parts(values))
    for table in result.features.values():
        if table.shape[1] > FEATURES:
            continue
        for name, values in table.items():
            if not known & {str(name).casefold(), str(name).casefold().partition("=")[0]}:
                yield from _numeric(str(name).replace("=", ": ", 1), parts(values))
    for view, present in result.present.items():
        yield [f"With {view}", *_shares(parts(present))]


def _shares(parts: Sequence[pd.Series]) -> list[Cell]:
    return [cells.share(int(part.sum()), len(part)) for part in parts]


def _inset(title: str, parts: Sequence[pd.Series]) -> _Row:
    return [Cell(title, look="text inset"), *_shares(parts)]


def _numeric(name: str, parts: Sequence[pd.Series]) -> Iterator[_Row]:
    everyone = parts[-1]
    if everyone.dropna().isin((0, 1)).all():
        yield [name, *_shares([part.dropna() == 1 for part in parts])]
    else:
        places = cells.decimals([everyone.mean(), everyone.std()])
        spreads = [f"{cells.rounded(part.mean(), places)} ({cells.rounded(part.std(), places)})" for part in parts]
        yield [f"{name}, mean (SD)", *(Cell(text.removesuffix(f" ({ABSENT})")) for text in spreads)]
    if everyone.isna().any():
        yield _inset("not recorded", [part.isna() for part in parts])


def _categorical(name: str, parts: Sequence[pd.Series]) -> Iterator[_Row]:
    everyone = parts[-1]
    categories = everyone[everyone != ""].value_counts().index
    for category in sorted(categories[:CATEGORIES]):
        yield [f"{name}: {category}", *_shares([part == category for part in parts])]
    rare = categories[CATEGORIES:]
    if len(rare):
        yield [f"{name}: {len(rare):,} more", *_shares([part.isin(rare) for part in parts])]
    if (everyone == "").any():
        yield _inset("not recorded", [part == "" for part in parts])
