"""Who was in the study: their flow, and their characteristics by class."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from neurobraid.evaluation.performance import headcount
from neurobraid.results.confounds import numbers
from neurobraid.results.records import Findings
from neurobraid.results.wording import ABSENT, brief

CATEGORIES = 8
"""Of one covariate. Rarer ones are counted together."""
FEATURES = 30
"""A view with more is not listed feature by feature."""


def _groups(findings: Findings, cells: pd.Series) -> list[pd.Series]:
    """The cells of each class, and then of all."""
    labels = findings.visits["label"].to_numpy()[cells.index]
    return [*(cells[labels == name] for name in findings.classes), cells]


def _shares(findings: Findings, chosen: pd.Series) -> list[str]:
    return [f"{one.sum():,} ({one.mean():.0%})" if len(one) else ABSENT for one in _groups(findings, chosen)]


def _spread(values: pd.Series) -> str:
    if values.count() < 2:
        return brief(values.mean()) if values.count() else ABSENT
    return f"{brief(values.mean())} ({brief(values.std())})"


def characteristics(findings: Findings) -> Iterator[dict[str, Any]]:
    """Rows of a table with a column for each class and one for all. Each person counts at their first visit."""
    first = ~findings.visits["subject"].duplicated().to_numpy()

    def row(title: str, cells: list[str], inset: bool = False) -> dict[str, Any]:
        return {"title": title, "cells": cells, "inset": inset}

    yield row("People", [f"{len(one):,}" for one in _groups(findings, pd.Series(first)[first])])
    if not first.all():
        yield row("Visits", [f"{len(one):,}" for one in _groups(findings, pd.Series(first))])
    for name, column in findings.covariates.reset_index(drop=True)[first].items():
        if (values := numbers(column)) is not None:
            yield row(f"{name}, mean (SD)", [_spread(one) for one in _groups(findings, values)])
        else:
            yield row(str(name), [])
            counts = column[column != ""].value_counts()
            for category in sorted(counts.index[:CATEGORIES]):
                yield row(category, _shares(findings, column == category), inset=True)
            if len(rare := counts.index[CATEGORIES:]):
                yield row(f"{len(rare):,} more", _shares(findings, column.isin(rare)), inset=True)
        if (column == "").any():
            yield row("not recorded", _shares(findings, column == ""), inset=True)
    known = {str(name).casefold() for name in findings.covariates}
    for table in findings.features.values():
        for name, values in table.reset_index(drop=True)[first].items() if table.shape[1] <= FEATURES else ():
            if str(name).casefold() in known or str(name).casefold().partition("=")[0] in known:
                continue
            if values.dropna().isin((0, 1)).all():
                yield row(str(name), _shares(findings, values.dropna() == 1))
            else:
                yield row(f"{name}, mean (SD)", [_spread(one) for one in _groups(findings, values)])
            if values.isna().any():
                yield row("not recorded", _shares(findings, values.isna()), inset=True)
    for view, present in findings.present.reset_index(drop=True)[first].items():
        yield row(f"With {view}", _shares(findings, present))


def flow(findings: Findings) -> dict[str, Any]:
    """The counts before the test folds."""
    return {
        "listed": len({*findings.visits["subject"], *findings.excluded}),
        "excluded": list(dict.fromkeys(findings.excluded)),
        "unscored": list(findings.unscored),
    }


def sites(findings: Findings) -> dict[str, dict[str, Any]]:
    """Each site's people by class, where there are several sites."""
    if findings.visits["site"].nunique() < 2:
        return {}
    return {str(site): headcount(visits, findings.classes) for site, visits in findings.visits.groupby("site")}
