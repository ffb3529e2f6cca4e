"""From a study's fit on everyone to a trained bundle."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from neurobraid.bundle import recognition
from neurobraid.bundle.manifest import Bundle, Manifest
from neurobraid.bundle.ranges import Ranges
from neurobraid.bundle.writing import stored_settings
from neurobraid.contracts import Kind, Shape
from neurobraid.data.loading import Readings, usual_traits
from neurobraid.data.views import AUXILIARY, View
from neurobraid.errors import InputError
from neurobraid.imaging.labels import Labels
from neurobraid.results.result import Result
from neurobraid.tables import casefold
from neurobraid.training.estimator import Estimator

if TYPE_CHECKING:
    from neurobraid.study.study import Study


def atlas_spaces(readings: Readings) -> dict[str, list[str]]:
    """For each view that was parcellated, the spaces in which that was done."""
    spaces = defaultdict(set)
    for (_, view), reading in readings.items():
        if reading.record.atlas_space is not None:
            spaces[view].add(reading.record.atlas_space)
    return {view: sorted(found) for view, found in spaces.items()}


def known_atlases(
    views: Mapping[str, View], shapes: Mapping[str, Shape], spaces: Mapping[str, Sequence[str]]
) -> dict[str, Labels]:
    """The regions of each view that was parcellated, or for which the user gave a label image of the right size."""
    found = {}
    for name, view in views.items():
        atlas, shape = view.modality.context.atlas, shapes.get(name)
        if atlas is None or shape is None or view.reads_cells or shape.kind is Kind.IMAGE:
            continue
        if name in spaces or shape.kind is Kind.VOLUME or not atlas.built_in:
            with suppress(InputError):  # Only a drawing is lost.
                labels = atlas.labels(min(spaces.get(name, ()), default="") or None)
                if shape.kind is Kind.VOLUME or name in spaces or len(labels.names) == shape.size[0]:
                    found[name] = labels
    return found


def _spaces_to_save(study: Study, views: Mapping[str, View]) -> dict[str, list[str]]:
    """A volume is read without its atlas, which is saved all the same: it names the regions on a patient's page."""
    spaces = {name: found for name, found in atlas_spaces(study.readings).items() if name in views}
    if study.config.output_dir is not None:
        volumes = {name: view for name, view in views.items() if view.kind is Kind.VOLUME}
        for name, labels in known_atlases(volumes, study.dataset.shapes, spaces).items():
            spaces.setdefault(name, [labels.space or ""])
    return spaces


def bundle_of(study: Study, fitted: Sequence[Estimator], result: Result | None) -> Bundle:
    """``fitted`` holds the study's own estimator, and then the baselines that go with it."""
    config, dataset, readings, (own, *baselines) = study.config, study.dataset, study.readings, fitted
    scored_on, subjects = study.rows[0].scored_on, study.cohort.subjects
    views = {name: view for name, view in study.views.items() if name in (*scored_on, *AUXILIARY)}
    columns = {casefold(column) for view in views.values() for column in (*view.columns, config.label)}
    salt, seen = (study.start.manifest.salt, study.start.manifest.seen) if study.start else (secrets.token_hex(16), [])
    outcome = asdict(study.outcome)  # type: ignore[call-overload]
    descriptions = {row.name: row.description for row in study.rows}
    stored_baselines: dict[str, Any] = {
        each.name: {
            "model": stored_settings(each),
            "shapes": each.shapes,
            "main_views": each.main_views,
            "description": descriptions[each.name],
        }
        for each in baselines
    }
    manifest = Manifest(
        model=stored_settings(own),
        shapes=dict(own.shapes),
        main_views=own.main_views,
        atlas_spaces=_spaces_to_save(study, views),
        task=config.task,
        classes=outcome.pop("classes", ()),
        outcome=outcome,
        columns={key: getattr(config, key) for key in ("subject", *study.outcome.roles, "site")},
        sites=study.site_names,
        adjustment=own.adjustment,
        people=len(set(subjects)),
        codes={column: codes for column, codes in study.codes.items() if casefold(column) in columns},
        traits={name: traits for name in views if (traits := usual_traits(readings, name))},
        ranges={
            name: Ranges.of(dataset.inputs[name], dataset.present[name], dataset.shapes[name].kind, len(views))
            for name in views
        },
        predicts_with=own.model.predicts_with({name: [value] for name, value in own.facts.items()}),
        internal=None if result is None else result.for_bundle(),
        baselines=stored_baselines,
        salt=salt,
        seen=sorted(set(seen).union(*recognition.scan_marks(readings, len(dataset), salt))),
        seen_rows=recognition.row_marks(own, dataset, readings, subjects, salt),
        sketches=recognition.scan_sketches(own, dataset),
    )
    return Bundle(manifest, views, own, {each.name: each for each in baselines})
