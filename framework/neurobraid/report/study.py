"""A cross-validated study's ``report.html``, and the files that it links to."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from neurobraid.report.explanations import explanations
from neurobraid.report.gallery import Gallery
from neurobraid.report.methods import methods
from neurobraid.report.pages import write_page
from neurobraid.report.participants import participants
from neurobraid.report.performance import performance, subgroups, tiles
from neurobraid.report.plotting import drawing
from neurobraid.report.provenance import left_to_authors, provenance
from neurobraid.results.wording import listed

if TYPE_CHECKING:
    from neurobraid.results.result import Result


def write_report(result: Result, folder: Path) -> None:
    """Write ``report.html``, ``methods.txt``, ``references.bib``, ``figures/``, ``tables/`` and ``explanations/``.

    Nothing in the folder is deleted. The page links to ``qc.html``, which ``write_qc`` puts beside it.
    """
    gallery = Gallery(folder)
    with drawing():
        sections = [
            ("participants", "Participants", participants(gallery, result)),
            ("performance", "Performance", list(performance(gallery, result))),
            ("confounds", "Sites and covariates", list(subgroups(gallery, result))),
            ("explanations", "Explanations", list(explanations(gallery, result))),
            ("methods", "Methods", methods(gallery, result)),
            ("settings", "Models and settings", provenance(gallery, result)),
            ("open", "Left to the authors", left_to_authors()),
        ]
    values = {"title": _title(result), "metrics": result.metrics, "tiles": tiles(result.metrics), "sections": sections}
    write_page(folder / "report.html", "report.html", scored_on=result.rows[0].scored_on, **values)


def _title(result: Result) -> str:
    label = result.settings.get("label", "label")
    if len(result.classes) == 2:
        subject = f"{result.classes[1]} versus {result.classes[0]}"
    elif result.classes:
        subject = listed(result.classes, 5)
    else:
        subject = f"Predicting {label}" if result.task == "regression" else f"Predicting survival ({label})"
    return f"{result.settings['title']}: {subject}" if result.settings.get("title") else subject
