"""A study: a cohort, its views, its estimators and its splits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from neurobraid.bundle.loading import load_bundle
from neurobraid.bundle.manifest import Bundle
from neurobraid.bundle.recognition import scan_marks
from neurobraid.cohort.table import Cohort, TableSource
from neurobraid.data.copies import find_copies
from neurobraid.data.loading import Readings, load_dataset
from neurobraid.data.views import View
from neurobraid.errors import InputError, Problems, located
from neurobraid.evaluation.splits import Split, Splitter
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid.progress import say
from neurobraid.study import columns, running
from neurobraid.study.config import StudyConfig
from neurobraid.study.estimators import for_dataset, read_estimators
from neurobraid.study.predictor import Predictor
from neurobraid.study.recipes import with_defaults
from neurobraid.tables.categories import ordered
from neurobraid.training import search
from neurobraid.training.preprocessing import Adjustment

if TYPE_CHECKING:
    from neurobraid.results.result import Result


class Study:
    """Cross-validates a model against its baselines, and fits it on everyone.

    Args:
        cohort: The table, as a path or a DataFrame. A DataFrame's cell may hold a path, an array or a nibabel image.
        settings: Any config keys. ``model`` picks the recipe that gives the others their defaults.

    Raises:
        InputError: For an unknown key or a wrong type. The table and the scans are checked when the study runs.

    Example:
        >>> import numpy as np, pandas as pd
        >>> table = pd.DataFrame({"subject": range(40), "label": [0, 1] * 20, "x": [0.1, 0.9, 0.2, 0.8] * 10})
        >>> study = Study(table, model="linear", views={"x": {"modality": "tabular"}}, baselines=[])
        >>> study.run().metrics["models"]["linear"]["auc"]["value"]
        1.0
    """

    def __init__(self, cohort: TableSource | None = None, **settings: Any) -> None:
        self.config = StudyConfig.configure(with_defaults(settings, {"cohort": cohort}))
        self.source: Path | None = None
        """The folder of the bundle whose config this is, if it comes from one."""

    def run(self, output_dir: str | Path | None = None) -> Result | None:
        """Cross-validate. With an output folder, also write the pages and tables, and the bundle fitted on everyone.

        Without one, no file is left behind. A run that was interrupted goes on where it stopped.

        Returns:
            The result, or None where ``cross_validate`` is false.

        Raises:
            InputError: With one line for each fault in the config, the table and the scans.
        """
        config = self.config
        if output_dir is not None:
            config = config.model_copy(update={"output_dir": Path(output_dir).expanduser()})
        if config.output_dir is None and not config.cross_validate:
            raise InputError('with "cross_validate: false", give an output folder for the bundle, or call fit().')
        with located():
            return running.run(self._copy(config))

    def fit(self) -> Predictor:
        """Fit on everyone, with no cross-validation and no files.

        Raises:
            InputError: As ``run`` does.
        """
        study = self._copy(self.config.model_copy(update={"cross_validate": False, "output_dir": None}))
        with located(), ExitStack() as stack:
            stack.enter_context(study.config.pool.connected())
            study.check_table(Path(stack.enter_context(TemporaryDirectory())))
            study.read_views()
            study.prepare()
            return Predictor(running.fit_bundle(study))

    def _copy(self, config: StudyConfig) -> Study:
        """What is read belongs to one run, so a study can be run again after its files have changed."""
        study = copy(self)
        study.config = config
        return study

    def check_table(self, scratch: Path) -> None:
        """The first step: all that is known before any scan is read. Most faults wait in the cohort's problems."""
        config, problems = self.config, Problems()
        self.scratch = scratch
        self.start: Bundle | None = None
        with problems.collecting('"init_from"'):
            self.start = load_bundle(config.init_from) if config.init_from else None
        self.entries = read_estimators(config, problems, self.start.estimator if self.start else None)
        own = self.entries[0][0] if self.entries else None
        with problems.collecting():
            self.tried = search.candidates(config.search, own.model) if own and config.search else []
        cohort = None
        with problems.collecting():
            cohort = Cohort.read(config.cohort, config.subject, config.exclude, problems, scratch, config.dataset_dir)
        if cohort is None or not len(cohort):
            problems.raise_if_any()
        assert cohort is not None
        self.cohort = cohort
        self.views: dict[str, View] = columns.read_views(config, cohort, own.model if own else None)
        self.codes = columns.settle_cells(config, cohort, self.views)
        self.sites = (cohort.categories(config.site, "site") if config.site else None) or [""] * len(cohort)
        by_column = config.cross_validate and isinstance(config.folds, str) and not config.split
        self.folds = columns.read_folds(cohort, str(config.folds)) if by_column else None
        if (found := columns.read_outcome(config, cohort)) is not None:
            self.outcome, self.labels = found
            with problems.collecting():
                if self.folds or not by_column:
                    self._split(np.ones(len(cohort), dtype=bool))

    def read_views(self) -> None:
        """The second step: read every scan, through the cache."""
        config, views = self.config, list(self.views.values())
        self.readings: Readings
        self.dataset, self.readings = load_dataset(self.cohort, views, config.cache_folder, config.pool, self.scratch)

    def prepare(self) -> None:
        """The third step: raise all faults so far, then settle the dataset, the estimators and the splits."""
        config, cohort, problems = self.config, self.cohort, self.cohort.problems
        copies = find_copies(cohort, self.dataset, self.readings)
        problems.raise_if_any()
        for name, view in self.views.items():
            if name not in self.dataset.views and view.optional:
                say(f'The default view "{name}" is left out: its column is empty.')
            elif name not in self.dataset.views:
                problems.add(f'view "{name}": no visit has anything in {", ".join(view.columns)}. Take the view out.')
        problems.raise_if_any()
        self.views = dict(self.dataset.views)

        # Harmonised sites are named in the bundle, so none may be as small as to stand for a person.
        sizes = Counter(site for site, _ in set(zip(self.sites, cohort.subjects, strict=True)))
        self.site_names = ordered(site for site, size in sizes.items() if config.harmonise and size >= FEWEST_AVERAGED)
        numbers = {site: number for number, site in enumerate(self.site_names)}
        sites = torch.tensor([numbers.get(site, -1) for site in self.sites])
        self.dataset = replace(self.dataset, labels=self.labels, sites=sites, outcome=self.outcome)
        adjustment = Adjustment(len(self.site_names), bool(config.preserve), bool(config.confounds))
        entries = for_dataset(self.entries if config.cross_validate else self.entries[:1], self.dataset, adjustment)
        entries = entries if config.cross_validate else entries[:1]
        self.estimators, self.rows = [estimator for estimator, _ in entries], [row for _, row in entries]

        *self.splits, self.everyone = self._split(self.dataset.having(self.rows[0].scored_on).numpy(), copies)
        for name in self.views:
            present = self.dataset.present[name].numpy()
            fewest = min(
                len(set(cohort.people[each.fitted][present[each.fitted]])) for each in (*self.splits, self.everyone)
            )
            if fewest < 2:
                problems.add(
                    f'view "{name}": a training fold has it for {fewest} people, too few to learn. Take it out.'
                )
            elif (people := len(set(cohort.people[present]))) < FEWEST_AVERAGED:
                problems.add(
                    f'view "{name}": only {people} people have it, so the averages in a bundle would give their values '
                    f"away. It needs {FEWEST_AVERAGED}. Take it out."
                )
        if self.start is not None:
            self._start_from(self.start)
        problems.raise_if_any()

    def _split(self, scorable: np.ndarray, copies: Sequence[tuple[int, int]] = ()) -> list[Split]:
        """Those of the cross-validation, and last the fit on everyone."""
        config, splits = self.config, []
        splitter = Splitter(self.cohort.people, self.labels, self.outcome, scorable, config.seed, copies)
        with located(self.cohort.where(-1, [config.label])):
            for repeat in range(config.repeats if config.cross_validate else 0):
                if config.split:
                    splits += splitter.by_shares(config.split, repeat)
                elif self.folds:
                    splits += splitter.by_column(self.folds, repeat)
                else:
                    splits += splitter.by_count(int(config.folds), repeat)
            return [*splits, splitter.everyone()]

    def _start_from(self, start: Bundle) -> None:
        own, state = self.estimators[0], start.estimator.parts.network.state_dict()
        replace(own, start=state).new_network(own.task(self.dataset.shapes, self.outcome))
        parts = (own.name, f"{own.name}_unadjusted", *own.model.ablations())
        self.estimators = [replace(each, start=state) if each.name in parts else each for each in self.estimators]
        seen, marks = set(start.manifest.seen), scan_marks(self.readings, len(self.cohort), start.manifest.salt)
        for visit in sorted({int(visit) for split in self.splits for visit in split.test}):
            if marks[visit] & seen:
                self.cohort.problems.add(
                    f'{self.cohort.where(visit)}: the bundle in "init_from" was trained on this scan, so it cannot be '
                    'tested on it. List the subject under "exclude", or pretrain without them.'
                )
