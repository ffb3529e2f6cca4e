"""For each scored visit: what drove its prediction, and how it is unlike the training data."""

from collections.abc import Iterator

import torch
from torch import Tensor

from neurobraid.bundle.loading import Bundle
from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Shape
from neurobraid.data.extraction import Extraction
from neurobraid.data.visits import Visits
from neurobraid.results.records import Case, Driver, Scan
from neurobraid.training.attribution import attribute, whole_view
from neurobraid.training.steps import Typical

DRIVERS = 8
PICTURED_VISITS = 200


def explained(
    bundle: Bundle, cohort: Cohort, extraction: Extraction, visits: Visits, predicted: Tensor, device: torch.device
) -> Iterator[Case]:
    predictor, shapes, visit = bundle.predictor, bundle.manifest.shapes, 0
    scale = float(predictor.calibration.scale)
    for batch in visits.batches(device):
        classes = predicted[visit : visit + len(batch.labels)]
        found = attribute(predictor.network, predictor.preprocessing, shapes, batch, classes)
        images = [view for view in found if shapes[view].kind is Kind.IMAGE]
        wholes = {view: whole_view(predictor.network, batch, classes, view) * scale for view in images}
        distances = {view: predictor.preprocessing.of(view).typical(x.cpu()) for view, x in batch.inputs.items()}
        for row in range(len(classes)):
            views = [view for view in batch.inputs if batch.present[view][row]]
            parts = {view: found[view][1][row] * scale for view in views if view in found}
            drivers = [Driver(view, "the whole image", float(wholes[view][row])) for view in parts if view in images]
            drivers += [x for view in parts if view not in images for x in _drivers(view, shapes[view], parts[view])]
            pictured = [view for view in parts if view in images and visit < PICTURED_VISITS]
            unusual = [
                f'The view "{view}" lies {distances[view][row]:.3g} times as far from the training mean as any '
                "training visit did."
                for view in views
                if distances[view][row] > Typical.MARGIN
            ]
            unusual += [
                f'The view "{view}" is missing, so the others decide.' for view in batch.inputs if view not in views
            ]
            if bundle.manifest.harmonised and visits.sites[visit] < 0:
                unusual.append("The site is new to the bundle, or was too small, so it was not harmonised.")
            yield Case(
                drivers=sorted(drivers, key=lambda driver: -abs(driver.contribution))[:DRIVERS],
                saliency={
                    view: (batch.inputs[view][row].mean(0).cpu().numpy(), parts[view].sum(0).numpy())
                    for view in pictured
                },
                unusual=unusual,
                seen=bundle.manifest.has_seen(extraction.marks(visit)),
                scans=[
                    Scan(cohort.subjects[visit], cohort.visits[visit], view, extraction.readings[visit, view].record)
                    for view in views
                ],
            )
            visit += 1


def _drivers(view: str, shape: Shape, contributions: Tensor) -> list[Driver]:
    """A connectome's drivers are regions, each with half of what its edges contribute."""
    what = "feature"
    if shape.kind is Kind.MATRIX:
        what, contributions = "region", (contributions.sum(1) + contributions.diagonal()) / 2
    largest = contributions.abs().topk(min(DRIVERS, len(contributions))).indices.tolist()
    return [
        Driver(view, shape.names[at] if shape.names else f"{what} {at + 1}", float(contributions[at])) for at in largest
    ]
