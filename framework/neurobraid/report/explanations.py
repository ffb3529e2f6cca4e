"""Regions, edges and features ranked by their effect on the log-odds, with how stable each rank is over folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from neurobraid.contracts import Kind
from neurobraid.results.records import Findings
from neurobraid.tables import write_csv

SHOWN = 10


@dataclass(frozen=True)
class Ranking:
    view: str
    kind: str
    """``region``, ``edge`` or ``feature``."""
    table: pd.DataFrame
    """Largest effect first. The index is each item's position: for edges, in ``numpy.triu_indices``."""
    folds: int
    top: int
    """How many items make up a fold's top set."""
    agreement: float | None
    """The mean rank correlation between two folds."""


def names_of(findings: Findings, view: str) -> list[str]:
    shape = findings.views[view]
    noun = "region" if shape.kind == Kind.MATRIX else "feature"
    return list(shape.names) or [f"{noun} {number + 1}" for number in range(shape.size[0])]


def fold_maps(findings: Findings, view: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Effects and slopes with the folds first. A fold that did not use the view is left out."""
    used = [one for one in findings.insights if view in one.effects and np.nan_to_num(one.effects[view]).any()]
    if not used:
        return None
    slopes = [one.directions.get(view, np.zeros_like(one.effects[view])) for one in used]
    return np.nan_to_num(np.stack([one.effects[view] for one in used])), np.nan_to_num(np.stack(slopes))


def _agreement(ranks: np.ndarray) -> float | None:
    ranks = ranks[np.ptp(ranks, axis=1) > 0]
    return float(np.corrcoef(ranks)[np.triu_indices(len(ranks), 1)].mean()) if len(ranks) > 1 else None


def _rank(view: str, kind: str, names: Sequence[str], effects: np.ndarray, slopes: np.ndarray | None) -> Ranking:
    folds, count = effects.shape
    top = max(min(SHOWN, count // 2), count // 100, 1)
    ranks, mean = rankdata(-effects, method="max", axis=1), effects.mean(axis=0, dtype=float)
    table = pd.DataFrame({"name": names, "effect": mean, "share": mean / (mean.sum() or 1)})
    table["stability"] = (ranks <= top).mean(axis=0) if folds > 1 else np.nan
    table["slope"] = np.nan if slopes is None else slopes.mean(axis=0, dtype=float)
    table["same_sign"] = np.nan if slopes is None else (np.sign(slopes) == np.sign(slopes.mean(axis=0))).mean(axis=0)
    return Ranking(
        view, kind, table.sort_values("effect", ascending=False, kind="stable"), folds, top, _agreement(ranks)
    )


def by_region(effects: np.ndarray) -> np.ndarray:
    """From (folds, R, R), where both cells of an edge hold its effect. Half of that goes to each of its regions."""
    return (effects.sum(axis=2) + effects.diagonal(axis1=1, axis2=2)) / 2


def rankings(findings: Findings, view: str) -> Iterator[Ranking]:
    """A vector's features, or a matrix's regions and then its edges."""
    kind = findings.views[view].kind
    if kind == Kind.IMAGE or (maps := fold_maps(findings, view)) is None:
        return
    (effects, slopes), names = maps, names_of(findings, view)
    if kind == Kind.VECTOR:
        yield _rank(view, "feature", names, effects, slopes)
        return
    yield _rank(view, "region", names, by_region(effects), None)
    if len(names) > 1:
        i, j = np.triu_indices(len(names), 1)
        edges = [f"{names[a]} \N{EN DASH} {names[b]}" for a, b in zip(i.tolist(), j.tolist(), strict=True)]
        yield _rank(view, "edge", edges, effects[:, i, j], slopes[:, i, j])


def write_rankings(found: Sequence[Ranking], folder: Path) -> None:
    """Write ``regions.csv``, ``edges.csv`` and ``features.csv``, as far as there are any."""
    for kind in {one.kind for one in found}:
        tables = {one.view: one.table.set_axis(np.arange(len(one.table)) + 1) for one in found if one.kind == kind}
        table = pd.concat(tables, names=["view", "rank"]).dropna(axis=1, how="all").reset_index()
        write_csv(table.astype(dict.fromkeys(table.columns[3:], np.float32)), folder / f"{kind}s.csv")


def facts(findings: Findings) -> list[dict[str, object]]:
    """Each figure that was chosen or measured inside the folds, with its median and range."""
    table = pd.DataFrame([one.facts for one in findings.insights], dtype=float).replace([np.inf, -np.inf], np.nan)
    return [
        {"title": title, "median": values.median(), "least": values.min(), "most": values.max()}
        for title, values in table.dropna(axis=1, how="all").items()
    ]
