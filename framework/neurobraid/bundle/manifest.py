"""A trained bundle's facts. Users' text (classes, columns, regions) lives here, as MONAI never parses this file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from neurobraid.bundle.ranges import Ranges
from neurobraid.contracts import Outcome, Shape
from neurobraid.data.views import View
from neurobraid.outcomes import OUTCOMES
from neurobraid.training.estimator import Estimator
from neurobraid.training.preprocessing import Adjustment

FORMAT_VERSION = 2
MANIFEST = Path("models/manifest.json")
WEIGHTS = Path("models/model.pt")
BASELINES = Path("models/baselines.pt")
ATLAS = Path("models/atlas")
FILES = Path("models/files")


class _Requirement(BaseModel):
    """A plugin that scoring needs."""

    kind: str
    name: str
    distribution: str
    release: str
    version: int


class _Baseline(BaseModel):
    """A baseline that was fitted on the same people, for an external validation."""

    model: dict[str, Any]
    shapes: dict[str, Shape]
    main_views: tuple[str, ...]
    description: str


class Manifest(BaseModel):
    """``models/manifest.json``."""

    format_version: int = FORMAT_VERSION
    requires: list[_Requirement] = []
    model: dict[str, Any]
    shapes: dict[str, Shape]
    """Of every input that the network was trained on."""
    main_views: tuple[str, ...]
    views: dict[str, dict[str, Any]] = {}
    """Those that are scored, and those of the covariates, the confounds and the columns that ComBat preserves."""
    atlas_spaces: dict[str, list[str]] = {}
    """For each view that was parcellated, the spaces in which that was done."""
    task: str
    outcome: dict[str, Any] = {}
    """The fields of the task's ``Outcome``, but for its classes."""
    classes: tuple[str, ...]
    columns: dict[str, str | None]
    """By the config key that named each."""
    sites: list[str]
    """Those that are harmonised."""
    adjustment: Adjustment
    people: int
    adapted_on: int = 0
    """The people of a new site to which it was adapted since."""
    codes: dict[str, list[str]] = {}
    """Each column's codes for a gap."""
    traits: dict[str, dict[str, str]] = {}
    """What each view's scans had in common, such as the tracer."""
    ranges: dict[str, Ranges] = {}
    predicts_with: str = ""
    internal: dict[str, Any] | None = None
    """What the cross-validation found."""
    baselines: dict[str, _Baseline] = {}
    weights_digest: str = ""
    baselines_digest: str = ""
    salt: str
    seen: list[str]
    seen_rows: list[str] = []
    sketches: dict[str, list[str]] = {}
    """By these three the training visits are known again: see ``recognition``."""
    corrections: list[str] = []
    """Sentences on readers that have changed since it was trained."""

    def make_outcome(self) -> Outcome:
        fields = {"classes": self.classes, **self.outcome} if self.classes else self.outcome
        return OUTCOMES[self.task](**fields)


@dataclass(frozen=True)
class Bundle:
    """A trained bundle in memory."""

    manifest: Manifest
    views: Mapping[str, View]
    estimator: Estimator
    baselines: Mapping[str, Estimator] = field(default_factory=dict)
    root: Path | None = None
    """The folder that it was read from."""

    @property
    def scored_on(self) -> tuple[str, ...]:
        estimator = self.estimator
        return estimator.model.scored_on(estimator.task(estimator.shapes, self.manifest.make_outcome()))


def renamed(settings: Any, names: Mapping[str, str]) -> Any:
    """Settings with some texts replaced: files have one name inside a bundle, and another on this machine."""
    if isinstance(settings, dict):
        return {key: renamed(value, names) for key, value in settings.items()}
    if isinstance(settings, list):
        return [renamed(value, names) for value in settings]
    return names.get(settings, settings) if isinstance(settings, str) else settings
