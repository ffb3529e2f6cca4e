"""A cross-validated study's ``report.html``, with its figures as SVG and its explanations as CSV."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neurobraid.evaluation.scores import Resampling, Scores
from neurobraid.report import curves, explanations, methods, participants
from neurobraid.report.gallery import gallery
from neurobraid.report.maps import view_figures
from neurobraid.report.pages import write_page
from neurobraid.report.panels import panel_figures
from neurobraid.results import correction
from neurobraid.results.metrics import predictions_of
from neurobraid.results.records import Findings


def write_report(findings: Findings, metrics: Mapping[str, Any], folder: Path) -> None:
    """Write ``report.html``, ``figures/`` and ``explanations/``, given what ``summarise`` made of the findings."""
    views = [view for view in findings.views if any(view in one.effects for one in findings.insights)]
    ranked = {view: list(explanations.rankings(findings, view)) for view in views}
    explanations.write_rankings([one for some in ranked.values() for one in some], folder / "explanations")

    estimates_only = Resampling(predictions_of(findings, metrics["model"]), resamples=0)
    drawn = {
        name: Scores(predictions_of(findings, name), findings.classes, estimates_only)
        for name in (metrics["model"], metrics["best_baseline"])
        if name is not None
    }
    with gallery(folder / "figures") as figures:
        performance = [*curves.performance_figures(figures, drawn), *curves.forest(figures, metrics["models"])]
        explained = {view: view_figures(figures, findings, view, ranked[view]) for view in views}
        panels = panel_figures(figures, findings)

    write_page(
        folder / "report.html",
        "report.html",
        findings=findings,
        metrics=metrics,
        flow=participants.flow(findings),
        characteristics=list(participants.characteristics(findings)),
        sites=participants.sites(findings),
        performance=performance,
        explained=explained,
        ranked=ranked,
        shown=explanations.SHOWN,
        panels=panels,
        idle_network=correction.idle(findings),
        facts=explanations.facts(findings),
        paragraphs=methods.paragraphs(findings, metrics),
        settings=list(methods.settings(findings)),
        versions=list(methods.versions()),
    )
