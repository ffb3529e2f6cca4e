"""The work of one split: fit every learned step on its training people, then score its test people once."""

import io
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from neurobraid.bundle.loading import Predictor
from neurobraid.data.cache import digest, file_digest
from neurobraid.data.views import View
from neurobraid.data.visits import Visits
from neurobraid.evaluation.splits import Split
from neurobraid.files import atomic, remove
from neurobraid.progress import say
from neurobraid.results.records import Insight
from neurobraid.training import ranks
from neurobraid.training.attribution import attribute
from neurobraid.training.board import Board
from neurobraid.training.fitting import Fit, Fitter, Recipe, inspect
from neurobraid.training.preprocessing import Preprocessing
from neurobraid.workflows.folder import RunFolder

EXPLAINED_VISITS = 500


@dataclass(frozen=True)
class Scores:
    """One row's result on one test fold. It is saved as soon as it is known, so that a killed run can go on."""

    rows: Tensor
    probabilities: Tensor
    predicted: Tensor
    insight: dict[str, Any]
    """For the study's own model: the fields of an Insight, as tensors."""

    def save(self, stem: Path) -> None:
        content = io.BytesIO()
        torch.save({field.name: getattr(self, field.name) for field in fields(self)}, content)
        with atomic(stem.with_suffix(".pt")) as draft:
            draft.write_bytes(content.getbuffer())
            with atomic(stem.with_suffix(".digest")) as check:
                check.write_text(file_digest(draft))

    @classmethod
    def load(cls, stem: Path) -> "Scores | None":
        """None if it is absent or damaged."""
        content, check = stem.with_suffix(".pt"), stem.with_suffix(".digest")
        if content.is_file() and check.is_file() and check.read_bytes() == file_digest(content).encode():
            return cls(**torch.load(content, weights_only=True))
        return None

    def as_insight(self, split: Split) -> Insight:
        def arrays(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: arrays(item) for key, item in value.items()}
            if isinstance(value, tuple):
                return tuple(map(arrays, value))
            return value.numpy() if isinstance(value, Tensor) else value

        return Insight(split.repeat, split.name, **arrays(self.insight))


@dataclass(frozen=True)
class Materials:
    """What every split needs. It pickles, for worker processes."""

    visits: Visits
    views: Mapping[str, View]
    recipes: Sequence[Recipe]
    classes: Sequence[str]
    harmonised_sites: int
    settings: Mapping[str, Any]
    device: torch.device
    bfloat16: bool
    folder: RunFolder


@dataclass
class FoldWork:
    materials: Materials
    split: Split

    @property
    def title(self) -> str:
        if not len(self.split.test):
            return "everyone"
        return f"{f'repeat {self.split.repeat}, ' * bool(self.split.repeat)}fold {self.split.name}"

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.materials.views, self.materials.harmonised_sites)

    @cached_property
    def fitter(self) -> Fitter:
        rows = torch.from_numpy(self.split.fitted)
        visits = self.preprocessing.fit(self.materials.visits.take(rows), self.materials.folder.scratch)
        training, validation = (
            torch.searchsorted(rows, torch.from_numpy(part)) for part in (self.split.training, self.split.validation)
        )
        return Fitter(
            visits, training, validation, self.split.seed, self.materials.device, self.title, self.materials.bfloat16
        )

    @cached_property
    def test_rows(self) -> Tensor:
        """Every row of the results scores the visits that the study's own model can."""
        rows = torch.from_numpy(self.split.test)
        return rows[self.materials.visits.having(self.materials.recipes[0].scored_on)[rows]]

    @cached_property
    def test(self) -> Visits:
        return self.preprocessing.transform(self.materials.visits.take(self.test_rows), self.materials.folder.scratch)

    def fit(self, recipe: Recipe) -> Fit:
        if recipe is not self.materials.recipes[0] or not ranks.leading():
            return self.fitter.fit(recipe)
        name = self.split.name if re.fullmatch(r"[\w-]{1,40}", self.split.name) else digest(self.split.name)[:8]
        run = f"repeat{self.split.repeat}_fold{name}" if len(self.split.test) else "final"
        remove(folder := self.materials.folder.path / "tensorboard" / run)  # An interrupted fold's curves.
        return self.fitter.fit(recipe, Board(folder, self.materials.classes, self.materials.settings))

    def scores(self, number: int, recipe: Recipe) -> Scores:
        stem = self.materials.folder.work / digest(self.split.repeat, self.split.name, number)
        saved = Scores.load(stem)
        if ranks.agreed(saved is not None) and saved is not None:
            return saved
        start, fit = time.monotonic(), self.fit(recipe)
        test = self.test.only(recipe.scored_on)
        probabilities = fit.probabilities(test, self.materials.device)
        insight = self._insight(recipe, fit, test) if number == 0 else {}
        scores = Scores(self.test_rows, probabilities, fit.calibration.decide(probabilities), insight)
        if ranks.leading():
            scores.save(stem)
        if number == 0:
            say(f"{self.title}: {len(test)} visits scored by {recipe.name} in {time.monotonic() - start:.0f} s.")
        return scores

    def _insight(self, recipe: Recipe, fit: Fit, test: Visits) -> dict[str, Any]:
        test, device = test.take(torch.arange(min(len(test), EXPLAINED_VISITS))), self.materials.device
        effects: dict[str, Any] = {}
        directions: dict[str, Any] = {}
        for batch in test.batches(device):
            last = torch.full_like(batch.labels, recipe.task.classes - 1)
            found = [
                attribute(fit.network, self.preprocessing, recipe.task.views, batch, last - back)
                for back in range(recipe.task.classes if recipe.task.classes > 2 else 1)
            ]
            for view, (slope, _) in found[0].items():
                share = float(fit.calibration.scale) / max(1, int(test.present[view].sum()))
                size = torch.stack([each[view][1].abs().sum(0) for each in found]).mean(0)
                effects[view] = effects.get(view, 0) + share * size
                directions[view] = directions.get(view, 0) + share * slope.sum(0)
        everything = self.test.only(tuple(recipe.task.views)).take(torch.arange(len(test)))
        panels = inspect(fit.network, everything, device)
        has = {
            view: everything.present.get(view, torch.ones(len(test), dtype=torch.bool)) for view in panels.embeddings
        }
        return {
            "effects": effects,
            "directions": directions,
            "facts": fit.facts,
            "weights": {
                title: {key: row.cpu() for key, row in table.items()} for title, table in panels.weights.items()
            },
            "distributions": {title: values.cpu() for title, values in panels.distributions.items()},
            "embeddings": {view: (x.cpu()[has[view]], test.labels[has[view]]) for view, x in panels.embeddings.items()},
        }


def run_split(materials: Materials, split: Split) -> list[Scores]:
    """One for each recipe; none if nobody in the test fold can be scored."""
    work = FoldWork(materials, split)
    return [work.scores(*numbered) for numbered in enumerate(materials.recipes)] if len(work.test_rows) else []


def fit_everyone(materials: Materials, split: Split) -> Predictor:
    work, recipe = FoldWork(materials, split), materials.recipes[0]
    fit = work.fit(recipe)
    work.preprocessing.keep(recipe.scored_on)
    return Predictor(work.preprocessing, fit.network.cpu(), fit.calibration)
