"""Adapts a trained bundle to a new site, from a few of its people and without the training data."""

from copy import deepcopy
from dataclasses import replace

import torch

from neurobraid.bundle import recognition
from neurobraid.bundle.manifest import Bundle
from neurobraid.contracts import person_weights
from neurobraid.errors import InputError
from neurobraid.progress import say
from neurobraid.study.new_visits import NewVisits

FEWEST_PEOPLE = 10


def adapted(new: NewVisits) -> Bundle:
    """A copy of the bundle that harmonises every visit as this site's, and is recalibrated if the visits have labels.

    Raises:
        InputError: If the people are too few, or come from several sites.
    """
    manifest, cohort, people = new.bundle.manifest, new.cohort, len(set(new.cohort.subjects))
    sites = sorted(set(new.sites))
    if len(sites) > 1:
        raise InputError(
            f"{cohort.table.name} holds {len(sites)} sites ({', '.join(sites[:5])}). Give one site's people."
        )
    if manifest.adapted_on:
        raise InputError("the bundle is adapted to a site already. Adapt the bundle that was trained.")
    dataset = replace(new.dataset[:], sites=torch.full_like(new.dataset.sites, -1))
    for name in new.scored_on:
        count = len(dataset.people[dataset.present[name]].unique())
        if count < FEWEST_PEOPLE:
            raise InputError(
                f'{cohort.table.name} has the view "{name}" for {count} people. Give at least {FEWEST_PEOPLE}.'
            )
    estimator = deepcopy(replace(new.estimator, adjustment=replace(manifest.adjustment, local=True)))
    estimator.parts.preprocessing.adapt(dataset)
    harmonised = any(steps.local is not None for steps in estimator.parts.preprocessing.steps.values())

    labelled = dataset[new.labelled]
    count = len(labelled.people.unique())
    if count >= FEWEST_PEOPLE:
        estimator.parts.calibration.adapt(estimator.logits(labelled), labelled.labels, person_weights(labelled.people))
        say(f"Recalibrated on {count} people with a label.")
    elif count or not harmonised:
        raise InputError(
            f"{cohort.table.name} has a label for {count} people, but recalibrating needs {FEWEST_PEOPLE}."
        )
    else:
        say("The table has no labels, so the bundle is harmonised but not recalibrated. That is right only if this "
            "site's mix of patients is like the training cohort's.")  # fmt: skip

    measured = [name for name, steps in estimator.parts.preprocessing.steps.items() if steps.local is not None]
    marks = recognition.scan_marks(new.readings, len(cohort), manifest.salt)
    rows = recognition.row_marks(estimator, dataset, new.readings, cohort.subjects, manifest.salt)
    changes = {
        "adjustment": estimator.adjustment,
        "adapted_on": people,
        "seen": sorted(set(manifest.seen).union(*marks)),
        "seen_rows": sorted({*manifest.seen_rows, *rows}),
        "ranges": {name: ranges for name, ranges in manifest.ranges.items() if name not in measured},
    }
    return replace(new.bundle, manifest=manifest.model_copy(update=changes), estimator=estimator)
