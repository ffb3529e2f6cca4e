"""The work of one split: fit every estimator on its training people, then score its test people once."""

import io
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from neurobraid.data.cache import digest, file_digest
from neurobraid.data.dataset import Dataset
from neurobraid.evaluation.splits import Split
from neurobraid.files import atomic
from neurobraid.progress import say
from neurobraid.study.config import StudyConfig
from neurobraid.study.folder import RunFolder
from neurobraid.study.insight import insight_of
from neurobraid.study.permutations import permuted_scores
from neurobraid.training import ranks, search
from neurobraid.training.estimator import Estimator
from neurobraid.training.inspection import inspect
from neurobraid.training.search import Settings

T = TypeVar("T")
Scores = dict[str, Any]
"""One estimator's result on one test fold, in tensors and lists: ``rows``, ``columns``, ``hazard`` and ``insight``."""


@dataclass(frozen=True)
class FoldRunner:
    """What every split of a study needs. It pickles, and its methods are the jobs that go to the workers."""

    dataset: Dataset
    estimators: Sequence[Estimator]
    """The study's own is first."""
    config: StudyConfig
    folder: RunFolder | None

    def try_settings(self, tried: Sequence[Settings], split: Split, inner: Split) -> list[float]:
        """The candidates' scores on one inner split of a training fold."""
        work = partial(search.inner_scores, self.estimators[0], tried, self.dataset[split.fitted], inner)
        return self.saved(("search", split.repeat, split.name, inner.name), work)

    def permute(self, split: Split, orders: np.ndarray) -> list[float]:
        """One test fold's score under each shuffle of the labels."""
        work = partial(permuted_scores, self.dataset, self.estimators[0], split, orders)
        return self.saved(("permutations", split.name), work)

    def run(self, split: Split, chosen: Settings) -> list[Scores | None] | list[Estimator]:
        """Each estimator's scores on the test fold. The split of everyone gives the fitted estimators themselves."""
        estimators = [replace(self._with(each, chosen), fold_name=run_name(split)) for each in self.estimators]
        training, validation, _ = search.take_split(self.dataset, split)
        if not len(split.test):
            return self._fit_everyone(estimators, training, validation, split)
        rows = split.test[self.dataset.having(estimators[0].scored_on(self.dataset))[split.test].numpy()]
        test = self.dataset[rows]

        def score(estimator: Estimator) -> Scores | None:
            start, has = time.monotonic(), test.having(estimator.scored_on(test)).numpy()
            if not has.any():
                return None
            is_own = estimator is estimators[0]
            with self._boards(estimator, split, is_own) as boards:
                fitted = estimator.fit(training, validation, split.seed, boards)
            columns = {name: _storable(column[has]) for name, column in fitted.predict(test).items()}
            scores = {"rows": torch.from_numpy(rows[has]), "columns": columns}
            scores["hazard"] = fitted.parts.calibration.baseline_hazard()
            if is_own:
                scores["insight"] = insight_of(fitted, test)
                seconds = time.monotonic() - start
                say(f"{split.title}: {len(test)} visits scored by {estimator.name} in {seconds:.0f} s.")
            return scores

        # Estimators share work, so a fold is saved whole: one that was fitted alone could come out otherwise.
        return self.saved((split.repeat, split.name), lambda: [score(each) for each in estimators])

    def _with(self, estimator: Estimator, chosen: Settings) -> Estimator:
        """The settings that the search chose also hold for the model's variants, unless they set their own."""
        own = self.estimators[0]
        if estimator.plugin != own.plugin or not chosen:
            return estimator
        if estimator.name in own.model.ablations():  # The chosen model may have no such part to leave out.
            parts = search.with_settings(own.model, chosen).ablations()
            return replace(estimator, model=parts.get(estimator.name, estimator.model))
        theirs, ours = (each.describe()["model"] for each in (estimator, own))
        shared = {key: value for key, value in chosen.items() if theirs[key] == ours[key]}
        return replace(estimator, model=search.with_settings(estimator.model, shared))

    def _fit_everyone(
        self, estimators: Sequence[Estimator], training: Dataset, validation: torch.Tensor, split: Split
    ) -> list[Estimator]:
        """The study's own, and the closed-form baselines that need nothing more than it and the covariates."""
        own, *others = estimators
        with self._boards(own, split, True) as boards:
            own = own.fit(training, validation, split.seed, boards)
        panels = inspect(own.parts.network, own.parts.preprocessing.transform(training)[:8], own.torch_device)
        fitted = [replace(own, facts={**own.facts, **panels.facts})]
        for baseline in others:
            needs = set(baseline.scored_on(training)) - set(own.scored_on(training))
            model = baseline.model
            if (
                baseline.plugin != own.plugin
                and model.shareable
                and not model.schedule()
                and (model.on_covariates or not needs)
            ):
                fitted.append(baseline.fit(training, validation, split.seed))
        return [each.for_scoring(training) for each in fitted]

    @contextmanager
    def _boards(self, estimator: Estimator, split: Split, wanted: bool) -> Iterator[list[Any]]:
        if not (wanted and ranks.leading() and (self.folder or self.config.tracking_uri)):
            yield []
            return
        from neurobraid.training.board import Board
        from neurobraid.training.tracking import MlflowBoard

        config, run = self.config, run_name(split)
        settings: Mapping[str, Any] = {**estimator.describe(), "epochs": config.epochs, "seed": config.seed}
        boards: list[Any] = []
        if self.folder is not None:
            self.folder.remove_curves(run)  # Those of an interrupted fold.
            boards.append(Board(self.folder.path / "tensorboard" / run, settings))
        if config.tracking_uri is None:
            yield boards
            return
        title = f"{config.run_name} {run}" if config.run_name else run
        with closing(MlflowBoard(config.tracking_uri, config.experiment_name, title, settings)) as tracked:
            yield [*boards, tracked]

    def saved(self, key: Sequence[Any], work: Callable[[], T]) -> T:
        """The work's result, which is saved as soon as it is known, so that a killed run can go on."""
        if self.folder is None:
            return work()
        content, check = (self.folder.work / (digest(key) + suffix) for suffix in (".pt", ".digest"))
        intact = content.is_file() and check.is_file() and check.read_bytes() == file_digest(content).encode()
        if ranks.agreed(intact):
            return torch.load(content, weights_only=True)
        result = work()
        if ranks.leading():
            buffer = io.BytesIO()
            torch.save(result, buffer)
            with atomic(content) as draft:
                draft.write_bytes(buffer.getbuffer())
                with atomic(check) as check_draft:
                    check_draft.write_text(file_digest(draft))
        return result


def run_name(split: Split) -> str:
    """Short, and safe as a folder's name: ``fold0``, ``fold0-repeat1`` or ``final``."""
    if not len(split.test):
        return "final"
    fold = split.name if re.fullmatch(r"[\w-]{1,40}", split.name) else digest(split.name)[:8]
    return f"fold{fold}-repeat{split.repeat}" if split.repeat else f"fold{fold}"


def _storable(column: np.ndarray) -> torch.Tensor | list[str]:
    """One NumPy value in a checkpoint would break safe loading."""
    return column.tolist() if column.dtype == object else torch.from_numpy(column.copy())
