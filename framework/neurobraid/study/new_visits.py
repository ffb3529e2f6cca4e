"""A table of new visits, read as a trained bundle's own were."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from neurobraid.bundle import recognition
from neurobraid.bundle.manifest import Bundle
from neurobraid.bundle.ranges import blank_flag, summaries
from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, chunks
from neurobraid.data.loading import load_dataset, report_failures
from neurobraid.data.sources import has_columns, require_any
from neurobraid.data.views import COVARIATES, View
from neurobraid.errors import Problems
from neurobraid.study.columns import require_filled
from neurobraid.study.config import ScoringConfig
from neurobraid.tables import gap_codes, is_unknown
from neurobraid.tables.categories import unified
from neurobraid.training.steps import Typical

NEARLY_EVERYONE = 0.95
"""A missing view is flagged only if this share of the training visits had it."""


def _advice(view: View) -> str:
    if view.reads_cells:
        return "Check the unit, and for a typing slip."
    if view.modality.output_kind() is Kind.MATRIX:
        return "Check that it is the same measure as in training, such as r and not Fisher's z."
    return "Check that it is the right kind of scan, in the same unit as in training."


class NewVisits:
    """Reads and checks the table. ``cohort``, ``dataset`` and ``readings`` are as in a study.

    Raises:
        InputError: With one line for each fault in the table and the scans.
    """

    def __init__(self, bundle: Bundle, config: ScoringConfig, scratch: Path) -> None:
        manifest, problems = bundle.manifest, Problems()
        self.bundle, self.config, self.outcome = bundle, config, manifest.make_outcome()
        self.estimator = replace(bundle.estimator, device=config.device)
        self.scored_on = bundle.scored_on
        subject = config.subject or manifest.columns["subject"] or ""
        self.cohort = cohort = Cohort.read(
            config.cohort, subject, config.exclude, problems, scratch, config.dataset_dir
        )
        with problems.collecting():
            cohort.blank(self._codes())
        views = self._views()
        self.sites = self._optional("site", manifest.sites) or [""] * len(cohort)
        self.labelled, labels = self._labels()
        dataset, self.readings = load_dataset(cohort, views, config.cache_folder, config.pool, scratch, manifest.shapes)
        self._refuse_other_traits(views)
        problems.raise_if_any()
        numbers = {} if manifest.adapted_on else {site: number for number, site in enumerate(manifest.sites)}
        sites = torch.tensor([numbers.get(site, -1) for site in self.sites])
        self.dataset = replace(dataset, labels=labels, sites=sites, outcome=self.outcome)

    def _codes(self) -> dict[str, list[str]]:
        """The bundle's codes for a gap, and those that this run adds."""
        codes, table = self.bundle.manifest.codes, self.cohort.table
        if not self.config.missing:
            return codes
        columns = [column for view in self.bundle.views.values() if view.reads_cells for column in view.columns]
        added = gap_codes(table, filter(table.has, columns), self.config.missing, rows=self.cohort.rows)
        return {column: [*codes.get(column, []), *added.get(column, [])] for column in codes | added}

    def _views(self) -> list[View]:
        """Every trained column must be there. A view is marked missing by empty cells, never by a forgotten column."""
        cohort, trained = self.cohort, self.bundle.views
        views = {name: view for name, view in trained.items() if name != COVARIATES and has_columns(cohort, view)}
        if views.keys() >= set(self.scored_on):
            require_any(cohort, [views[name] for name in self.scored_on])
        elif len(self.scored_on) > 1:
            cohort.problems.advice = "To score without a view, keep its columns and leave their cells empty."
        require_filled(cohort, views)
        validates = self.config.output_dir is not None and self._column("label") is not None
        if validates and COVARIATES in trained and all(map(cohort.table.has, trained[COVARIATES].columns)):
            views[COVARIATES] = trained[COVARIATES]
        return list(views.values())

    def _column(self, role: str) -> str | None:
        trained = self.bundle.manifest.columns.get(role)
        return getattr(self.config, role) or (trained if trained and self.cohort.table.has(trained) else None)

    def _optional(self, role: str, known: Sequence[str]) -> list[str] | None:
        """A column that a table need not have, with "" for a gap."""
        if (column := self._column(role)) is None:
            return None
        with self.cohort.problems.collecting(f'"{role}"'):
            cells = unified(self.cohort.values(column), known)
            return ["" if is_unknown(cell) and cell not in known else cell for cell in cells]
        return None

    def _labels(self) -> tuple[np.ndarray, torch.Tensor]:
        """Which visits have a label, and the labels. The others hold NaN, or class 0."""
        count, classes = len(self.cohort), self.bundle.manifest.classes
        cells = {role: self._optional(role, classes) or [""] * count for role in self.outcome.roles}
        rows = [visit for visit in range(count) if all(column[visit] for column in cells.values())]
        found = self.outcome.encode(dict.fromkeys(cells, ()), lambda *_: "")
        with self.cohort.problems.collecting():
            filled = {role: [column[visit] for visit in rows] for role, column in cells.items()}
            found = self.outcome.encode(filled, lambda at, role: self.cohort.where(rows[at], [str(self._column(role))]))
        labels = torch.full((count, *found.shape[1:]), torch.nan if found.is_floating_point() else 0, dtype=found.dtype)
        if len(found):
            labels[rows] = found
        return np.isin(np.arange(count), rows), labels

    def _other_traits(self, visit: int, view: str) -> Iterator[str]:
        trained = self.bundle.manifest.traits.get(view, {})
        for trait, value in self.readings[visit, view].record.traits.items():
            if value != trained.get(trait, value):
                yield f"its {trait} is {value}, but the bundle was trained on {trained[trait]}."

    def _refuse_other_traits(self, views: Sequence[View]) -> None:
        """A scan of another kind has no meaningful score. A matrix's kind is inferred, so it is only flagged."""
        scans = {view.name for view in views if view.modality.output_kind() is not Kind.MATRIX}
        for (visit, view), reading in self.readings.items():
            for fault in self._other_traits(visit, view) if view in scans else ():
                reading.failure = reading.failure or f"{fault} Give a scan of that kind, or use another bundle."
        report_failures(self.readings, self.cohort, views)

    @cached_property
    def logits(self) -> torch.Tensor:
        logits = self.estimator.logits(self.dataset)
        for visit in (~logits.isfinite().all(1)).nonzero()[:, 0].tolist():
            self.cohort.problems.add(
                f"{self.cohort.where(visit)}: its values are too extreme to score. Check their units."
            )
        self.cohort.problems.raise_if_any()
        return logits

    def label_columns(self) -> dict[str, pd.Series]:
        """The labels as ``predictions.csv`` shows them; none if no visit has one."""
        if not self.labelled.any():
            return {}
        decoded, rows = self.outcome.decode(self.dataset.labels[self.labelled]), np.flatnonzero(self.labelled)
        return {
            role: pd.Series(column, rows).reindex(
                range(len(self.cohort)), fill_value="" if column.dtype == object else np.nan
            )
            for role, column in decoded.items()
        }

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """``predictions.csv``."""
        labels = self.dataset.labels if self.labelled.any() else None
        columns = self.estimator.parts.calibration.columns(self.logits, labels)
        flags = [" ".join(sentences) for sentences in self.flags]
        return pd.DataFrame({**self.cohort.identities(), **self.label_columns(), **columns, "flags": flags})

    @cached_property
    def flags(self) -> list[list[str]]:
        """For each visit, sentences on what is odd about it."""
        manifest, dataset = self.bundle.manifest, self.dataset
        flags: list[list[str]] = [[] for _ in range(len(dataset))]
        for name in (name for name in dataset.views if name != COVARIATES):
            for visit, sentence in self._view_flags(name):
                flags[visit].append(sentence)
        if manifest.adjustment.sites and not manifest.adapted_on:
            for visit in (dataset.sites < 0).nonzero()[:, 0].tolist():
                flags[visit].append("The site is new to the bundle, or was too small, so it was not harmonised.")
        return flags

    def _view_flags(self, name: str) -> Iterator[tuple[int, str]]:
        dataset, ranges = self.dataset, self.bundle.manifest.ranges.get(name)
        shape, rows = dataset.shapes[name], dataset.present[name].nonzero()[:, 0]
        if ranges is None or ranges.presence >= NEARLY_EVERYONE:
            for visit in (~dataset.present[name]).nonzero()[:, 0].tolist():
                yield visit, f'The view "{name}" is missing, so the others decide.'
        if not len(rows):
            return
        table = np.concatenate([summaries(chunk, shape.kind) for chunk in chunks(dataset.inputs[name], rows)])
        distances = torch.zeros(len(rows))
        if name in self.scored_on:
            typical, prepared = self.estimator.parts.preprocessing.steps[name].typical, self.estimator.prepared(dataset)
            distances = torch.cat([typical(chunk) for chunk in chunks(prepared.inputs[name], rows)])
        outside = ranges.odd(table) if ranges else np.zeros(table.shape, dtype=bool)
        for visit, row, beyond, distance in zip(rows.tolist(), table, outside, distances.tolist(), strict=True):
            record = self.readings[visit, name].record
            odd = list(blank_flag(name, row, ranges))
            if ranges and beyond.any():
                odd.append(
                    f'In the view "{name}", {ranges.describe(shape, row, beyond)}. {_advice(dataset.views[name])}'
                )
            if distance > Typical.MARGIN and not odd:
                odd = [
                    f'The view "{name}" lies {distance:.3g} times as far from the training mean '
                    "as any training visit did."
                ]
            notes = [*self._other_traits(visit, name), *record.warnings]
            notes += [
                f"{one.name} is {one.value:.3g} {one.unit}".rstrip() + ", which is unusual."
                for one in record.measures
                if one.technical and not one.plausible
            ]
            yield from ((visit, sentence) for sentence in (*odd, *(f'View "{name}": {note}' for note in notes)))

    @cached_property
    def seen(self) -> np.ndarray:
        """(N,) booleans: the visits that the bundle was trained on."""
        manifest, dataset = self.bundle.manifest, self.dataset
        known = set(manifest.seen)
        scans = np.array(
            [bool(marks & known) for marks in recognition.scan_marks(self.readings, len(dataset), manifest.salt)]
        )
        rows = recognition.seen_rows(
            manifest.seen_rows, self.estimator, dataset, self.readings, self.cohort.subjects, manifest.salt
        )
        return scans | rows | recognition.seen_scans(manifest.sketches, self.estimator, dataset)
