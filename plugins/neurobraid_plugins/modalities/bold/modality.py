"""The ``bold`` modality: one visit's runs, to regional time series."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Self

from monai.transforms import Compose
from pydantic import Field, model_validator

from neurobraid.contracts import Found, Kind, Modality
from neurobraid.imaging.reading import AxisCodes
from neurobraid.quality import Record
from neurobraid_plugins.modalities.bold import layout
from neurobraid_plugins.modalities.bold.methods import CITATIONS, describe
from neurobraid_plugins.modalities.bold.tables import TimeAxis
from neurobraid_plugins.modalities.bold.transforms import (
    LONGEST_STEP_S,
    CleanRuns,
    JoinRuns,
    MotionModel,
    ReadRuns,
    Strategy,
)


class Bold(Modality):
    """Regional time series (T, R), from fMRIPrep's or XCP-D's output, a 4-D image in the atlas's space, or a table."""

    kind = Kind.SERIES
    reads = "paths"
    default_connectome = "pearson"
    version = 2
    citations = CITATIONS

    denoise: Strategy = "simple"
    """nilearn's strategy for a run that has fMRIPrep's confounds beside it."""
    motion: MotionModel = "full"
    """The motion regressors: 6, with their squares (12), with their derivatives (12), or all 24."""
    global_signal: bool = False
    """Also regress out the mean of the whole brain."""
    censor: bool | None = None
    """Drop volumes past the two limits below. By default only the scrubbing strategy does."""
    max_displacement_mm: float = Field(0.5, gt=0)
    """The framewise displacement above which a volume is censored."""
    max_std_dvars: float = Field(1.5, gt=0)
    """The standardised DVARS above which a volume is censored."""
    detrend: bool = True
    """Remove a linear trend from each run that is cleaned."""
    low_pass_hz: float | None = Field(None, gt=0)
    """The cut-off of a Butterworth filter, which is applied to the confounds too."""
    high_pass_hz: float | None = Field(None, gt=0)
    """The cut-off of a Butterworth filter that replaces fMRIPrep's cosine regressors."""
    repetition_time_s: float | None = Field(None, gt=0, le=LONGEST_STEP_S)
    """For runs whose sidecar gives none."""
    min_coverage: float = Field(0.5, ge=0, le=1)
    """A region is missing if less than this share of it is inside the brain mask."""
    time_axis: TimeAxis | None = None
    """Whether a table's rows or its columns are the time points. By default its format, names and values decide."""
    variable: str | None = None
    """Which array to read from a MATLAB or npz file that holds several: its name, or a part of it."""
    orientation: AxisCodes = None
    """For files that cannot say which side is left, such as Analyze: where the stored axes point, as in LAS."""

    @model_validator(mode="after")
    def _filters_fit(self) -> Self:
        if self.high_pass_hz and self.denoise == "compcor":
            raise ValueError('CompCor needs the cosine regressors, which "high_pass_hz" would replace. Leave it out')
        if self.high_pass_hz and self.low_pass_hz and self.high_pass_hz >= self.low_pass_hz:
            raise ValueError('"high_pass_hz" is the lower edge of the band, and so should be below "low_pass_hz"')
        if self.global_signal and self.denoise == "none":
            raise ValueError('"global_signal" adds to a strategy, but "denoise" is none. Choose one')
        return self

    def transform(self) -> Compose:
        read = ReadRuns(
            atlas=self.context.atlas,
            register=self.context.register,
            min_coverage=self.min_coverage,
            time_axis=self.time_axis,
            variable=self.variable,
            orientation=self.orientation,
        )
        return Compose([read, self._cleaning(), JoinRuns()])

    def _cleaning(self) -> CleanRuns:
        return CleanRuns(**{setting.name: getattr(self, setting.name) for setting in fields(CleanRuns)})

    def sources(self, path: Path) -> Iterable[Path]:
        runs = [run for found in self.find(sorted(path.rglob("*"))) for run in found.paths] if path.is_dir() else [path]
        return [source for run in runs for source in layout.sources(run)]

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        return layout.find(files)

    def methods(self, records: Sequence[Record] = ()) -> str:
        return describe(self._cleaning(), records)
