"""The keys of a study and of a scoring run, with their types. ``docs/config.md`` is tested against this file."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
import torch
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, field_validator, model_validator

from neurobraid.contracts.component import Wired
from neurobraid.contracts.plugin import Settings, one_or_more
from neurobraid.data import cache
from neurobraid.data.workers import Workers
from neurobraid.outcomes import OUTCOMES
from neurobraid.tables import Missing


def _listed(value: Any) -> Any:
    """A list, from a list, one item, or text with commas."""
    parts = value.split(",") if isinstance(value, str) else one_or_more(value)
    return [part.strip() if isinstance(part, str) else part for part in parts if str(part).strip()]


def _path(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _table(value: Any) -> Path | pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if not isinstance(_path(value), str | Path):
        raise ValueError("it should be the path of a table, or a DataFrame")
    return Path(_path(value)).expanduser()


def _named(thing: Any) -> str:
    """Stands for a Python object in the record of a run."""
    if isinstance(thing, partial):
        return re.sub(r" at 0x\w+", "", f"{_named(thing.func)}({thing.args}, {thing.keywords})")
    kind = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{kind.__module__}.{kind.__qualname__}"


Location = Annotated[Path, BeforeValidator(_path), AfterValidator(Path.expanduser)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Share = Annotated[float, Field(gt=0, lt=1)]


class ScoringConfig(Settings):
    """The keys that training and scoring share. When scoring, column names default to those of training."""

    cohort: Annotated[Any, BeforeValidator(_table)]
    """Give the cohort table, as in --cohort cohort.csv."""
    output_dir: Location | None = None
    dataset_dir: Location | None = None
    subject: str | None = None
    label: str | None = None
    event: str | None = None
    site: str | None = None
    exclude: Names = []
    missing: Missing = None
    cache_dir: Location | None = None
    device: str | None = None
    workers: Annotated[int, Field(ge=0, le=1024)] | None = None
    scheduler: str | None = None
    overwrite: bool = False

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}

    @field_validator("missing", mode="before")
    @classmethod
    def _one_code_is_a_list(cls, missing: Any) -> Any:
        if isinstance(missing, dict):
            return {column: one_or_more(codes) for column, codes in missing.items()}
        return one_or_more(missing)

    @field_validator("device")
    @classmethod
    def _names_a_device(cls, device: str | None) -> str | None:
        if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", device):
            raise ValueError("it should be cpu, cuda, or a card such as cuda:1")
        return device

    @model_validator(mode="after")
    def _the_card_is_there(self) -> Self:
        """A Dask cluster's workers may have cards that this machine lacks."""
        wants_a_card = self.device not in (None, "cpu") and self.scheduler is None
        if wants_a_card and (torch.device(str(self.device)).index or 0) >= torch.cuda.device_count():
            raise ValueError(
                f'"device" is {self.device!r}, but this machine has {torch.cuda.device_count()} GPUs. Use cpu'
            )
        return self

    @property
    def cache_folder(self) -> Path | None:
        """A run that writes no results keeps its cache in memory, unless it is given a folder."""
        if self.cache_dir is None and self.output_dir is None:
            return None
        return (self.cache_dir or cache.default_folder()).absolute()

    @property
    def pool(self) -> Workers:
        return Workers(self.workers, self.scheduler)


class StudyConfig(ScoringConfig):
    """The keys of a study."""

    subject: str = "subject"
    label: str = "label"
    task: Literal["classification", "regression", "survival"] = "classification"
    positive: StrictBool | str | None = None
    operating_point: (
        Annotated[dict[Literal["sensitivity", "specificity"], Share], Field(min_length=1, max_length=1)] | None
    ) = None
    correct_gap: bool = False
    views: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    main_view: Names = []
    atlas: Annotated[list[str], BeforeValidator(one_or_more)] = ["schaefer400"]
    folds: int | str = 5
    split: tuple[Annotated[float, Field(gt=0)], ...] | None = None
    cross_validate: bool = True
    harmonise: Literal["combat"] | None = None
    preserve: Names = []
    confounds: Names = []
    model: str | dict[str, Any]
    """Give a model's name, or leave the key out of the study file to keep the bundle's."""
    search: dict[str, Annotated[list[Any], BeforeValidator(one_or_more), Field(min_length=1)]] = {}
    losses: dict[str, Any] = {}
    optimizer: Wired = None
    lr_scheduler: Wired = None
    handlers: Annotated[list[Wired], BeforeValidator(one_or_more)] = []
    baselines: Annotated[list[str | dict[str, Any]], BeforeValidator(_listed)] = []
    covariates: Names = []
    covariate_view: dict[str, Any] = {}
    permutations: Annotated[int, Field(ge=0, le=100_000)] = 0
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    seed: Annotated[int, Field(ge=0)] = 0
    epochs: Annotated[int, Field(ge=1)] | None = None
    title: str | None = None
    init_from: Location | None = None
    bfloat16: bool | None = None
    tracking_uri: str | None = None
    experiment_name: str = "monai_experiment"
    run_name: str | None = None

    @field_validator("views", mode="before")
    @classmethod
    def _each_has_settings(cls, views: Any) -> Any:
        if not isinstance(views, dict) or not all(isinstance(spec, dict) for spec in views.values()):
            raise ValueError("it should give each view's name and settings, as in {fa: {modality: matrix}}")
        return views

    @field_validator("folds")
    @classmethod
    def _at_least_two(cls, folds: int | str) -> int | str:
        folds = int(folds) if isinstance(folds, str) and folds.isdecimal() else folds
        if isinstance(folds, int) and folds < 2:
            raise ValueError("it should be at least 2, or a column's name. To skip it, set cross_validate to false")
        return folds

    @field_validator("split")
    @classmethod
    def _three_shares(cls, split: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if split is not None and len(split) != 3:
            raise ValueError("it should be three shares, for training, validation and test, such as [6, 1, 3]")
        return split

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.harmonise and not self.site:
            raise ValueError('"harmonise" needs "site", the column that says where each visit was scanned')
        if self.preserve and not self.harmonise:
            raise ValueError('"preserve" names the columns whose effect ComBat keeps, so it needs "harmonise: combat"')
        if self.permutations and not self.cross_validate:
            raise ValueError('"permutations" tests a cross-validation, but "cross_validate" is false. Drop one')
        own = OUTCOMES[self.task]
        for key in own.roles:
            if getattr(self, key) is None:
                raise ValueError(f'"task: {self.task}" needs "{key}": the column that is 1 where the event was seen')
        for other in OUTCOMES.values():
            for key in sorted({*other.options, *other.roles} - {*own.options, *own.roles}):
                if getattr(self, key):
                    raise ValueError(f'"{key}" is for "task: {other.name}", but the task is {self.task}. Correct one')
        return self

    def science(self) -> dict[str, Any]:
        """The keys that decide the result, as opposed to where and how it is computed, as JSON holds them."""
        where = {"cohort", "output_dir", "dataset_dir", "cache_dir", "device", "workers", "scheduler", "overwrite"}
        where |= {"tracking_uri", "experiment_name", "run_name"}
        keys = self.model_dump(mode="json", exclude=where, fallback=_named)
        return keys | {
            key: keys[key][0] if len(keys[key]) == 1 else keys[key] or None for key in ("atlas", "main_view")
        }
