"""A view's regions, edges or features in the order of their effect on the score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from neurobraid.contracts import Kind
from neurobraid.report import anatomy

if TYPE_CHECKING:
    from neurobraid.results.result import Result

SHOWN = 10


@dataclass(frozen=True)
class Ranking:
    """One view's items of one kind."""

    view: str
    kind: str
    """``region``, ``edge`` or ``feature``."""
    table: pd.DataFrame
    """Largest effect first. The index is each item's position: for edges, in ``numpy.triu_indices``."""
    by_fold: np.ndarray
    """(folds, items): the effects, in the order of that index."""
    top: int
    """How many items make up a fold's top set."""
    agreement: float | None
    """The mean rank correlation between two folds."""

    @property
    def folds(self) -> int:
        """How many fitted models it comes from."""
        return len(self.by_fold)

    @property
    def noun(self) -> str:
        """What a page calls an item. A feature with a place in the brain is a region."""
        return "region" if "x" in self.table else self.kind

    @property
    def signs(self) -> np.ndarray:
        """In the table's order: 1 or -1 where every fold agrees that a higher value raises or lowers the score."""
        return np.where(self.table["same_sign"] == 1, np.sign(self.table["slope"]), 0).astype(int)


def score_words(task: str, classes: Sequence[str], label: str) -> dict[str, str]:
    """What the explained ``score`` is called, and what an input does that ``raises`` or ``lowers`` it.

    >>> score_words("classification", ("control", "AD"), "diagnosis")["raises"]
    'speaks for AD'
    """
    if task == "classification":
        score = "log ratio of one class to the others" if len(classes) > 2 else "log-odds"
        return {"score": score, "raises": f"speaks for {classes[-1]}", "lowers": f"speaks against {classes[-1]}"}
    if task == "regression":
        return {"score": f"predicted {label}", "raises": "raises the prediction", "lowers": "lowers the prediction"}
    return {"score": "log hazard", "raises": "raises the risk", "lowers": "lowers the risk"}


def fold_maps(result: Result, view: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Effects and slopes with the folds first. A fold that did not use the view is left out."""
    used = [one for one in result.insights if view in one.effects and np.nan_to_num(one.effects[view]).any()]
    if not used:
        return None
    slopes = [one.directions.get(view, np.zeros_like(one.effects[view])) for one in used]
    return np.nan_to_num(np.stack([one.effects[view] for one in used])), np.nan_to_num(np.stack(slopes))


def rankings(result: Result, view: str) -> Iterator[Ranking]:
    """A vector's features; a matrix's regions and then its edges; or the named regions of an image or a volume."""
    shape, atlas, maps = result.views[view], result.atlases.get(view), fold_maps(result, view)
    if maps is None:
        return
    (effects, slopes), places = maps, anatomy.coordinates(shape, atlas)
    if shape.kind is Kind.VECTOR:
        yield _rank(view, "feature", anatomy.names_of(shape), effects, slopes, places)
    elif shape.kind is Kind.MATRIX:
        names = anatomy.names_of(shape)
        yield _rank(view, "region", names, anatomy.by_region(effects), None, places)
        if len(names) > 1:
            i, j = np.triu_indices(len(names), 1)
            edges = [f"{names[a]} \N{EN DASH} {names[b]}" for a, b in zip(i.tolist(), j.tolist(), strict=True)]
            yield _rank(view, "edge", edges, effects[:, i, j], slopes[:, i, j], None)
    elif (named := anatomy.named_regions(shape, atlas)) is not None:
        count, regions = len(named[0]), named[1]
        sizes = np.bincount(regions.ravel(), minlength=count + 1)[1:].clip(1)
        effects, slopes = (
            np.stack([anatomy.region_sums(fold, regions, count) / sizes for fold in part]) for part in maps
        )
        yield _rank(view, "region", named[0], effects, slopes, places)


def _rank(
    view: str,
    kind: str,
    names: Sequence[str],
    effects: np.ndarray,
    slopes: np.ndarray | None,
    places: np.ndarray | None,
) -> Ranking:
    folds, count = effects.shape
    top = max(min(SHOWN, count // 2), count // 100, 1)
    ranks, mean = rankdata(-effects, method="max", axis=1), effects.mean(axis=0, dtype=float)
    table = pd.DataFrame({"name": names, "effect": mean, "share": mean / (mean.sum() or 1)})
    table["stability"] = (ranks <= top).mean(axis=0) if folds > 1 else np.nan
    table["slope"] = np.nan if slopes is None else slopes.mean(axis=0, dtype=float)
    table["same_sign"] = np.nan if slopes is None else (np.sign(slopes) == np.sign(slopes.mean(axis=0))).mean(axis=0)
    if places is not None:
        table[["x", "y", "z"]] = places.round(1)
    varied = ranks[np.ptp(ranks, axis=1) > 0]
    agreement = float(np.corrcoef(varied)[np.triu_indices(len(varied), 1)].mean()) if len(varied) > 1 else None
    return Ranking(view, kind, table.sort_values("effect", ascending=False, kind="stable"), effects, top, agreement)
