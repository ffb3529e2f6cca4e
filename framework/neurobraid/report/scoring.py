"""The page of one run of a trained bundle. Where labels are given, it is an external validation as well."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from neurobraid.report import anatomy, cells, pages, patient, sketches
from neurobraid.report.cells import Cell
from neurobraid.report.records import Scoring
from neurobraid.results.wording import counted, listed

CARDS = 100
"""Visits that are shown in full."""
LINES = 2000
"""Visits that are listed."""
UNBROKEN_LETTERS = 24
"""An id up to this long is not wrapped at its hyphens."""
VALIDATED = {
    "classification": {"sensitivity": "a sensitivity", "specificity": "a specificity", "auc": "an AUC"},
    "regression": {"mae": "a mean absolute error", "coverage": "an interval coverage"},
    "survival": {"c_index": "a C-index"},
}
"""The measures of the cross-validation that go beside a prediction."""

_Row = Mapping[str, Any]


def write_scoring(scoring: Scoring, folder: Path) -> None:
    """Write ``report.html``, and for an external validation also ``figures/`` and ``tables/``. Nothing is deleted."""
    rows = scoring.predictions.to_dict("records")
    order = sorted(range(len(rows)), key=lambda number: not scoring.flags[number])
    cards = [_card(scoring, number, rows[number]) for number in order[:CARDS]]
    located = any(
        anatomy.coordinates(scoring.views[view], atlas) is not None for view, atlas in scoring.atlases.items()
    )
    pages.write_page(
        folder / "report.html",
        "scoring.html",
        scoring=scoring,
        visits=len(rows),
        labelled=any(map(_label, rows)),
        validation=_validation(scoring, folder),
        validated=list(_validated(scoring, rows[0]["predicted"] if len(rows) == 1 else None)),
        listing=_listing(scoring, rows, order),
        cards=cards,
        outlines=sketches.brain_outlines() if located else "",
        close_odds=patient.CLOSE_ODDS,
    )


def _validation(scoring: Scoring, folder: Path) -> dict[str, Any] | None:
    result = scoring.validation
    if result is None:
        return None
    from neurobraid.report import participants, performance, plotting  # Matplotlib is slow to import.
    from neurobraid.report.gallery import Gallery

    gallery = Gallery(folder)
    with plotting.drawing():
        sections = [
            ("participants", "Participants", participants.participants(gallery, result)),
            ("performance", "Performance", list(performance.performance(gallery, result))),
            ("confounds", "Sites and covariates", list(performance.subgroups(gallery, result))),
        ]
    return {"metrics": result.metrics, "tiles": performance.tiles(result.metrics), "sections": sections}


def _validated(scoring: Scoring, predicted: Any) -> Iterator[Markup]:
    """How well the bundle did in its own cross-validation. ``predicted`` is None unless one visit was scored."""
    internal = scoring.internal
    if not internal:
        yield pages.note(
            "The bundle holds no figures from a cross-validation, so this page cannot say how often it errs."
        )
        return
    if internal["outcome"] in ("chance", "undecided"):
        yield pages.note("The model was not shown to beat chance, so its predictions may be noise.", "flag")
    measures, scope = internal["measures"], ""
    if len(scoring.classes) == 2:
        scope = f" for {scoring.classes[1]}"
    elif predicted in (internal["by_class"] or ()):
        own = internal["by_class"][predicted]
        measures, scope = {**own, "auc": own["pooled_auc"]}, f" for {predicted} against the other classes"
    elif scoring.classes:
        scope = ", averaged over the classes"
    figures = []
    for key, title in VALIDATED[scoring.task].items():
        if measures.get(key, {}).get("value") is not None:
            places = cells.decimals([measures[key]["value"]]) if key == "mae" else 2
            figures.append(f"{title} of {cells.stated(measures[key], places)}")
    if figures:
        people = counted(internal["people"], "person")
        yield pages.note(f"In its cross-validation in {people}, the model had {listed(figures)}{scope}.", look="")


def _label(row: _Row, places: int = 0) -> str:
    """The true outcome in words; empty where it is unknown."""
    label: Any = row.get("label")
    if pd.isna(label):
        return ""
    text = label if isinstance(label, str) else cells.rounded(label, 0 if "event" in row and label % 1 == 0 else places)
    if text and "event" in row:
        text += ", with the event" if row["event"] in (1, "1") else ", censored"
    return text


def _who(row: _Row) -> str:
    return f"{row['subject']}, visit {row['visit']}" if row.get("visit") else str(row["subject"])


def _median_time(scoring: Scoring, number: int) -> str:
    if scoring.survival is None or not len(scoring.survival[0]):
        return ""
    times, curves = scoring.survival
    fallen, places = np.flatnonzero(curves[number] <= 0.5), cells.decimals([times[-1]])
    return cells.rounded(times[fallen[0]], places) if len(fallen) else f"beyond {cells.rounded(times[-1], places)}"


def _call(scoring: Scoring, number: int, row: _Row, places: int) -> dict[str, str]:
    """The prediction and what qualifies it, each by its name."""
    if scoring.task == "classification":
        return {"Predicted": row["predicted"], "Probability": cells.probability(row[f"p_{row['predicted']}"])}
    if scoring.task == "regression":
        call = {f"Predicted {scoring.label}": cells.rounded(row["predicted"], places)}
        call["90% interval"] = cells.span(row["low"], row["high"], places)
        return call | ({"Corrected gap": cells.rounded(row["gap"], places, signed=True)} if "gap" in row else {})
    return {
        f"Predicted median {scoring.label}": _median_time(scoring, number),
        "Risk, as a log hazard": cells.rounded(row["predicted"], 2),
    }


def _places(scoring: Scoring) -> int:
    return 0 if scoring.classes else cells.decimals(scoring.predictions["predicted"])


def _card(scoring: Scoring, number: int, row: _Row) -> dict[str, Any]:
    return {
        "number": number,
        "who": _who(row),
        "label": _label(row, _places(scoring)),
        "call": _call(scoring, number, row, _places(scoring)),
        "rival": patient.too_close(scoring, row),
        "predicted": row["predicted"],
        "blocks": patient.card(scoring, number, row),
    }


def _listing(scoring: Scoring, rows: list[Any], order: list[int]) -> Markup:
    lines, places, labelled = [], _places(scoring), any(map(_label, rows))
    for position, number in enumerate(order[:LINES]):
        row = rows[number]
        look = "text name" if len(_who(row)) <= UNBROKEN_LETTERS else "text"
        who = Cell(_who(row), look=look, link=f"#visit-{number}" if position < CARDS else "")
        call = _call(scoring, number, row, places)
        remarks = list(scoring.flags[number])
        if patient.too_close(scoring, row):
            remarks.append("Too close to call.")
        if scoring.seen[number]:
            remarks.append("The bundle was trained on it.")
        line = {"Subject": who, **{name: text if name == "Predicted" else Cell(text) for name, text in call.items()}}
        if labelled:
            line["Label"] = _label(row, places)
        lines.append(line | {"Flags": Cell(" ".join(remarks), look="text bad" if scoring.flags[number] else "text")})
    about = "Flagged visits come first."
    if len(rows) > LINES:
        about += f" The first {LINES:,} are listed; all are in predictions.csv."
    if len(rows) > CARDS:
        about += f" The first {CARDS} are shown in full below. To see another, score it alone."
    return pages.table("Visits", list(lines[0]), [list(line.values()) for line in lines], about)
