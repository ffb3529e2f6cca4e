"""What the scoring page says of one visit: its prediction, its values, and what drove its score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from neurobraid.contracts import Kind
from neurobraid.report import anatomy, cells, pages, sketches
from neurobraid.report.cells import Cell
from neurobraid.report.rankings import score_words
from neurobraid.report.records import Case, Scoring
from neurobraid.results.wording import counted, listed

DRIVERS = 8
"""Inputs whose contributions get a row each."""
VALUES = 30
"""Of more features, those furthest from the training range are listed."""
CLOSE_ODDS = 2
"""A call is too close where its odds against the next class are within this factor of the threshold."""


class _Input(NamedTuple):
    """A feature, a region or a column of categories. NaN marks what is not known."""

    view: str
    name: str
    contribution: float
    place: Sequence[float] = (nan, nan, nan)
    value: float = nan
    low: float = nan
    high: float = nan
    imputed: bool = False
    category: str = ""

    @property
    def has_value(self) -> bool:
        return self.imputed or bool(self.category) or not isnan(self.value)

    @property
    def beyond(self) -> float:
        """How far the value lies outside the training range, in widths of it. Inside it is negative."""
        distance = max(self.low - self.value, self.value - self.high) / (self.high - self.low or 1)
        return -1 if isnan(distance) else distance


def too_close(scoring: Scoring, row: Mapping[str, Any]) -> str | None:
    """The class that was nearly predicted instead, if there is one."""
    if not scoring.classes:
        return None
    thresholds = list(scoring.shares) or [1.0] * len(scoring.classes)
    if scoring.threshold is not None and len(scoring.classes) == 2:
        thresholds = [1 - scoring.threshold, scoring.threshold]
    ratios = {name: row[f"p_{name}"] / max(one, 1e-12) for name, one in zip(scoring.classes, thresholds, strict=True)}
    own = ratios.pop(row["predicted"])
    rival = max(ratios, key=ratios.__getitem__)
    return rival if own < CLOSE_ODDS * ratios[rival] else None


def card(scoring: Scoring, number: int, row: Mapping[str, Any]) -> list[Markup]:
    """The blocks of one visit's card. ``row`` is its row of the predictions, and ``number`` that row's position."""
    case = scoring.explain(number)
    toward = scoring.classes if len(scoring.classes) < 3 else (row["predicted"],)
    words = score_words(scoring.task, toward, scoring.label)
    if len(scoring.classes) > 2:
        words["score"] = f"log ratio of {toward[-1]} to the other classes"
        words["defined"] = "The ratio is its probability over the geometric mean of theirs. "
    elif toward:
        words["score"] += f" of {toward[-1]}"
    inputs = [one for view in scoring.views for one in _inputs(scoring, case, view)]
    drivers = sorted((one for one in inputs if not isnan(one.contribution)), key=lambda one: -abs(one.contribution))
    blocks = list(_prediction(scoring, number, row))
    if drivers:
        top = drivers[:DRIVERS]
        blocks.append(_contributions(case, drivers, words))
        blocks += sketches.brains(np.array([one.place for one in top]), [one.contribution for one in top], words)
    for view, contribution in case.contributions.items():
        blocks += sketches.saliency(view, scoring.views[view], case.values.get(view), contribution, words)
    return [*blocks, *_values([one for one in inputs if one.has_value])]


def _prediction(scoring: Scoring, number: int, row: Mapping[str, Any]) -> Iterator[Markup]:
    if scoring.classes:
        rows: list[list[Cell | str]] = []
        for place, name in enumerate(scoring.classes):
            p, look = row[f"p_{name}"], "chosen" if name == row["predicted"] else ""
            usual = cells.probability(scoring.shares[place]) if len(scoring.shares) else ""
            rows.append([name, Cell(cells.probability(p), bar=p, look=look), Cell(usual)])
        yield pages.table("", ["Class", "Probability", "Share in training"], rows)
    elif scoring.survival is not None:
        times, curves = scoring.survival
        yield sketches.survival_curve(times, curves[number], scoring.typical_survival, scoring.label)


def _inputs(scoring: Scoring, case: Case, view: str) -> list[_Input]:
    """Each feature or region of the view. Their contributions sum to the view's."""
    shape, atlas, contributions = scoring.views[view], scoring.atlases.get(view), case.contributions.get(view)
    if shape.kind is Kind.VECTOR:
        unknown = np.full(shape.size, nan)
        columns = unknown if contributions is None else contributions, case.values.get(view, unknown)
        numbers = np.column_stack([*columns, *scoring.ranges.get(view, (unknown, unknown))]).tolist()
        read = view in case.values
        inputs = [
            _Input(view, name, part, value=value, low=low, high=high, imputed=read and isnan(value))
            for name, (part, value, low, high) in zip(anatomy.names_of(shape), numbers, strict=True)
        ]
    elif contributions is None:
        return []
    elif shape.kind is Kind.MATRIX:
        parts = anatomy.by_region(contributions).tolist()
        inputs = [_Input(view, *named) for named in zip(anatomy.names_of(shape), parts, strict=True)]
    else:
        names, regions = anatomy.named_regions(shape, atlas) or ((), np.zeros(shape.size[1:], int))
        parts = anatomy.region_sums(contributions, regions, len(names)).tolist()
        inputs = [_Input(view, *named) for named in zip(names, parts, strict=True)]
        rest = "outside the named regions" if names else "the whole image"
        inputs.append(_Input(view, rest, float(contributions.sum()) - sum(parts)))
    places = anatomy.coordinates(shape, atlas)
    for number, place in enumerate([] if places is None else places.tolist()):
        inputs[number] = inputs[number]._replace(place=place)
    return list(_with_categories(inputs, case.cells))


def _with_categories(inputs: Sequence[_Input], own_cells: Mapping[str, str]) -> Iterator[_Input]:
    """The indicators of one column, named ``column=category``, become one input with the visit's own category."""
    indicators: dict[str, dict[str, _Input]] = defaultdict(dict)
    for one in inputs:
        column, equals, category = one.name.partition("=")
        if equals and column and (one.imputed or one.value in (0, 1)):
            indicators[column][category] = one
        else:
            yield one
    for column, group in indicators.items():
        first, total = next(iter(group.values())), sum(one.contribution for one in group.values())
        otherwise = own_cells.get(column) or f"not {' or '.join(group)}"
        category = next((name for name, one in group.items() if one.value == 1), otherwise)
        yield _Input(first.view, column, total, imputed=first.imputed, category=category)


def _value_and_range(one: _Input) -> list[Cell]:
    known = [number for number in (one.value, one.low, one.high) if not isnan(number)]
    places = 0 if all(number % 1 == 0 for number in known) else cells.decimals(known[-2:])
    usual = Cell("" if isnan(one.low) else cells.span(one.low, one.high, places))
    if one.imputed:
        return [Cell("imputed", look="bad"), usual]
    if isnan(one.value):
        return [Cell(one.category, look="wrap"), usual]
    if one.beyond > 0:
        side = "below" if one.value < one.low else "above"
        return [Cell(cells.rounded(one.value, places), f"{side} the range", look="bad"), usual]
    return [Cell(cells.rounded(one.value, places)), usual]


def _contributions(case: Case, drivers: Sequence[_Input], words: Mapping[str, str]) -> Markup:
    """A table whose printed numbers add up to the printed score."""
    top, others = drivers[:DRIVERS], len(drivers[DRIVERS:])
    steps = [one.contribution for one in top]
    places = cells.decimals([case.score, case.reference, *steps])
    rest = round(case.score, places) - sum(round(step, places) for step in (case.reference, *steps))
    largest = max(abs(steps[0]), abs(rest)) or 1

    def bar(step: float) -> Cell:
        look = "for" if step > 0 else "against"
        return Cell(cells.rounded(step, places, signed=True), bar=abs(step) / largest, look=look)

    interactions = round(case.score - case.reference - sum(one.contribution for one in drivers), places)
    remainder = [counted(others, "other input")] if others else []
    remainder.append("interactions between inputs" if interactions else "rounding")
    blank = [Cell(""), Cell("")]
    rows = [
        [Cell("The average training person", look="text"), *blank, cells.number(case.reference, places)],
        *(
            [Cell(f"{rank}. {one.name}", one.view, look="text"), *_value_and_range(one), bar(one.contribution)]
            for rank, one in enumerate(top, 1)
        ),
        [Cell("The rest", listed(remainder), look="text"), *blank, bar(rest)],
        [Cell(f"This visit's {words['score']}", look="text own"), *blank, cells.number(case.score, places)],
    ]
    header = ["Input", "Value", "Training range", "Contribution"]
    if not any(one.has_value for one in top):
        header, rows = [header[0], header[-1]], [[row[0], row[-1]] for row in rows]
    about = (
        f"The rows add up to the {words['score']}. {words.get('defined', '')}Each row comes from how far the input "
        f"lies from the training mean. Orange (+) {words['raises']}, and blue {words['lowers']}."
    )
    return pages.table("What drove it", header, rows, about)


def _values(inputs: Sequence[_Input]) -> Iterator[Markup]:
    if not inputs:
        return
    about = "The range holds the central 95% of the training people."
    imputed = [one.name for one in inputs if one.imputed]
    if imputed:
        about += f" Imputed with the training mean: {listed(imputed, 20)}."
    if len(inputs) > VALUES:
        outside = sum(one.beyond > 0 for one in inputs)
        shown = min(max(outside, DRIVERS), VALUES)
        about += f" Outside the range: {outside:,} of {len(inputs):,} values. The {shown} most extreme are listed."
        inputs = sorted(inputs, key=lambda one: -one.beyond)[:shown]
    several = len({one.view for one in inputs}) > 1  # Two views on one atlas have the same regions' names.
    rows = [[Cell(one.name, one.view if several else "", look="text"), *_value_and_range(one)] for one in inputs]
    yield pages.table("Values against the training range", ["Input", "Value", "Training range"], rows, about)
