"""The page of one run of a trained bundle. Where labels are given, it is an external validation as well."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from neurobraid.evaluation.performance import TOO_FEW, below_chance, by_group, headcount, performance
from neurobraid.evaluation.scores import Scores
from neurobraid.files import write_text
from neurobraid.report.pages import write_page
from neurobraid.results.records import Case, Scoring
from neurobraid.results.verdict import against_chance
from neurobraid.results.wording import counted

CARDS = 100
"""Visits that are shown in full."""
LINES = 2000
"""Visits that are listed."""
PICTURE_PIXELS = 256
FOR, AGAINST = (230, 120, 0), (60, 160, 235)


def _saliency(picture: np.ndarray, contribution: np.ndarray) -> list[str]:
    """The picture alone, and under its contributions, as ``data:`` URLs."""
    contribution = gaussian_filter(contribution, 1)  # A strided convolution leaves stripes.
    grey = np.repeat(255 * picture.clip(0, 1)[..., None], 3, axis=2)
    scale = np.percentile(np.abs(contribution), 99.5) or np.abs(contribution).max() or 1
    cover = 0.85 * (np.abs(contribution) / scale).clip(0, 1)[..., None]
    tinted = (1 - cover) * 0.75 * grey + cover * np.where(contribution[..., None] > 0, FOR, AGAINST)
    size = [max(1, round(side * PICTURE_PIXELS / max(picture.shape))) for side in picture.shape]
    urls = []
    for pixels in (grey, tinted):
        jpeg = io.BytesIO()
        Image.fromarray(pixels.astype(np.uint8)).resize((size[1], size[0])).save(jpeg, "JPEG", quality=85)
        urls.append("data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode())
    return urls


def _concerns(case: Case) -> int:
    return sum(scan.record.concerns for scan in case.scans)


def _validation(scoring: Scoring, folder: Path) -> dict[str, Any] | None:
    """Write the metrics and figures of the labelled visits that the bundle has not seen, if there are any."""
    frame, classes, name = scoring.predictions.assign(site=list(scoring.sites)), scoring.classes, scoring.model
    if "label" not in frame:
        return None
    seen, known = np.array([case.seen for case in scoring.cases]), frame["label"].isin(classes).to_numpy()
    if (tested := frame[known & ~seen]).empty:
        return None

    from neurobraid.report import curves  # Matplotlib is slow to import, and one unlabelled visit needs none of it.
    from neurobraid.report.gallery import gallery

    scores = Scores(tested, classes)
    measures, counts = performance(scores), headcount(tested, classes)
    outcome, verdict = against_chance(name, measures, counts["people"])
    cautions = [] if scores.resampling.enough else [TOO_FEW]
    if below_chance(measures):
        cautions.append("Check that the labels mean here what they meant in training: they may be swapped.")
    for left_out, reason in ((seen, "the bundle was trained on"), (~known & ~seen, "without a label that it knows")):
        if left_out.any():
            cautions.append(f"The validation leaves out {counted(int(left_out.sum()), 'visit')} {reason}.")
    metrics = {
        "verdict": verdict,
        "outcome": outcome,
        "cautions": cautions,
        "model": name,
        "classes": list(classes),
        "tested": counts,
        "resamples": scores.resampling.resamples,
        "models": {name: measures},
        "by_site": by_group(tested, tested["site"], classes),
    }
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2, allow_nan=False) + "\n")
    with gallery(folder / "figures") as figures:
        return {"metrics": metrics, "figures": curves.performance_figures(figures, {name: scores})}


def write_scoring(scoring: Scoring, folder: Path) -> None:
    """Write ``report.html``, and for an external validation also ``metrics.json`` and ``figures/``."""
    validation = _validation(scoring, folder)
    visits = [
        {"visit": "", "label": "", **row, "case": case, "concerns": _concerns(case), "number": number}
        for number, (row, case) in enumerate(zip(scoring.predictions.to_dict("records"), scoring.cases, strict=True))
    ]
    visits.sort(key=lambda visit: (not visit["case"].unusual, not visit["concerns"]))
    for visit in visits[:CARDS]:
        # With two classes, orange speaks for the positive one on every card, as it does in the study's report.
        visit["toward"] = scoring.classes[1] if len(scoring.classes) == 2 else visit["predicted"]
        visit["sign"] = sign = 1 if visit["toward"] == visit["predicted"] else -1
        maps = visit["case"].saliency.items()
        visit["saliency"] = {view: _saliency(picture, sign * contribution) for view, (picture, contribution) in maps}
    write_page(
        folder / "report.html",
        "scoring.html",
        scoring=scoring,
        visits=visits,
        cards=visits[:CARDS],
        lines=visits[:LINES],
        validation=validation,
    )
