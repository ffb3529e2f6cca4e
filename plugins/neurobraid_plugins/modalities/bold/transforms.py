"""From one visit's files to its regional time series, in three steps. Each takes all the visit's runs at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from monai.transforms.traits import ReduceTrait

from neurobraid import quality
from neurobraid.contracts import dictionary_version
from neurobraid.errors import InputError, located
from neurobraid.imaging import Atlas, bids
from neurobraid_plugins.modalities.bold import cleaning, confounds, layout, parcels
from neurobraid_plugins.modalities.bold.tables import TimeAxis, read_table_of_series
from neurobraid_plugins.modalities.toolboxes import xcpd

Strategy = Literal["simple", "scrubbing", "compcor", "ica_aroma", "none"]
MotionModel = Literal["basic", "power2", "derivatives", "full"]

LONGEST_STEP_S = 30
ENOUGH_S = 240
MOST_CENSORED_PERCENT = 30
SHORTEST_STRETCH = 5
"""Censoring also drops stretches of fewer volumes than this."""

AVERAGED = "The voxels of each region were averaged."
REGRESSED = "confounds were removed, by the strategy"
CENSORED = "Volumes past the limit of displacement or of DVARS were censored."
JOINED = "runs were each standardised, and then joined."


@dataclass(kw_only=True)
class ReadRuns(Transform, ReduceTrait):
    """From a file, several files or a visit's folder to a list with a ``MetaTensor`` (T, R) for each run.

    A region with no data is all NaN. ``meta`` has the regions' ``names``, the run's ``file``, and ``step_s``, which is
    the repetition time in its header, or 0.

    Args:
        atlas: The regions, for runs that are 4-D images.
        register: True to register an image, False if it is in the atlas's space, or None to decide from the file.
        min_coverage: A region is missing if less than this share of it is inside the brain mask.
        time_axis: Which way time runs in a table. By default the file decides.
        variable: Which array to read from a MATLAB or npz file that holds several.
        orientation: Where the stored axes point, as in LAS, for an image that cannot say.

    Raises:
        InputError: A file is damaged, raw, no time series, or not in the atlas's space.
    """

    atlas: Atlas | None = None
    register: bool | None = None
    min_coverage: float = 0.5
    time_axis: TimeAxis | None = None
    variable: str | None = None
    orientation: str | None = None

    def __post_init__(self) -> None:
        self.atlas = None if self.atlas is None else Atlas.of(self.atlas)

    def __call__(self, data: Path | str | Sequence[Path | str]) -> list[MetaTensor]:
        given = [Path(data)] if isinstance(data, Path | str) else list(map(Path, data))
        files = [run for path in given for run in (layout.runs_in(path) if path.is_dir() else [path])]
        if len({file.resolve() for file in files}) < len(files):
            raise InputError("one run is given twice. Name each once.")
        joined = xcpd.concatenations(files)
        if joined:
            quality.note("XCP-D's concatenation of the runs was left out, as the runs themselves were given.")
        files = [file for file in files if file not in joined]
        runs = []
        for number, file in enumerate(files, 1):
            with _within_run(file, number, len(files)):
                runs.append(self._read(file))
        return runs

    def _read(self, file: Path) -> MetaTensor:
        if file.suffix.lower() == ".gii":
            raise InputError("this is surface data. Give the NIfTI run in an MNI space, or XCP-D's *_timeseries.tsv.")
        if layout.is_image(file):
            numbers, step_s = parcels.read_image(file, self.atlas, self.register, self.min_coverage, self.orientation)
            quality.note(AVERAGED)
        else:
            numbers, step_s = read_table_of_series(file, self.variable, self.time_axis)
        meta = {"names": list(numbers.columns), "file": str(file), "step_s": step_s or 0.0}
        return MetaTensor(torch.from_numpy(numbers.values), meta=meta)


@dataclass(kw_only=True)
class CleanRuns(Transform, ReduceTrait):
    """Censor, filter and regress each run (T, R) of ``ReadRuns``, with the confounds that lie beside its file.

    A run with no confounds beside it, and no filter asked for, keeps its values. Any other becomes z-scores.

    Args:
        denoise: nilearn's strategy for a run that has fMRIPrep's confounds.
        motion: The motion regressors: 6, with their squares (12), with their derivatives (12), or all 24.
        global_signal: Also regress out the mean of the whole brain.
        censor: Drop volumes past the two limits below. By default only the scrubbing strategy does.
        max_displacement_mm: The limit of framewise displacement.
        max_std_dvars: The limit of standardised DVARS.
        detrend: Remove a linear trend from each run that is cleaned.
        low_pass_hz: The cut-off of a Butterworth filter, which is applied to the confounds too.
        high_pass_hz: The cut-off of a Butterworth filter that replaces fMRIPrep's cosine regressors.
        repetition_time_s: For runs whose sidecar gives none.

    Raises:
        InputError: The confounds do not fit the run, or too few volumes are left.
    """

    denoise: Strategy = "simple"
    motion: MotionModel = "full"
    global_signal: bool = False
    censor: bool | None = None
    max_displacement_mm: float = 0.5
    max_std_dvars: float = 1.5
    detrend: bool = True
    low_pass_hz: float | None = None
    high_pass_hz: float | None = None
    repetition_time_s: float | None = None

    def __call__(self, data: Sequence[MetaTensor]) -> list[MetaTensor]:
        runs = []
        for number, run in enumerate(data, 1):
            file = Path(run.meta["file"])
            with _within_run(file, number, len(data)):
                step_s = self._step_s(file, run.meta["step_s"])
                values = self._cleaned(run.numpy(), file, step_s)
            runs.append(MetaTensor(torch.from_numpy(values), meta=run.meta | {"step_s": step_s or 0.0}))
        seconds = [run.meta["step_s"] * len(run) for run in runs]
        if all(seconds):
            quality.measure("Time kept", sum(seconds), "s", low=ENOUGH_S)
        return runs

    def _cleaned(self, values: np.ndarray, file: Path, step_s: float | None) -> np.ndarray:
        volumes = len(values)
        regressors, kept = None, confounds.kept_by_xcpd(file, volumes) & np.isfinite(values).any(1)
        table = self._confounds_for(file) if layout.is_image(file) else None
        if table is not None:
            regressors, steady = self._confounds(table, volumes)
            kept &= steady
        if not kept.all():
            quality.measure("Censored volumes", 100 * (1 - kept.mean()), "%", high=MOST_CENSORED_PERCENT)
        if kept.sum() < parcels.FEWEST_VOLUMES:
            raise InputError(
                f"{kept.sum()} of its {volumes} volumes can be used, but a correlation needs a time series. "
                "Check that rows are time and columns are regions, or leave this run out."
            )
        if regressors is None and not (self.low_pass_hz or self.high_pass_hz):
            return values[kept]
        filters = {"low_pass_hz": self.low_pass_hz, "high_pass_hz": self.high_pass_hz}
        return cleaning.clean(values, kept, regressors, detrend=self.detrend, step_s=step_s, **filters)

    def _confounds_for(self, path: Path) -> Path | None:
        """The table to use. An image that some later step has written may be denoised already, and is left alone."""
        file, desc = layout.confounds_file(path), bids.entities(path).get("desc", "preproc")
        if file and desc in ("preproc", layout.AROMA):
            if self.denoise != "none" and (desc == layout.AROMA) != (self.denoise == "ica_aroma"):
                raise InputError(
                    f"denoise: ica_aroma and a *_desc-{layout.AROMA}_bold image need each other. Give both."
                )
            return file
        if bids.entities(path).get("desc") == "preproc" and self.denoise != "none":
            quality.warn("No table of confounds is beside this run, so it was not denoised.")
        else:
            quality.note("The run was parcellated as it is, with no confounds removed.")
        return None

    def _confounds(self, file: Path, volumes: int) -> tuple[np.ndarray | None, np.ndarray]:
        options: dict[str, Any] = {"motion": self.motion, "global_signal": "basic" if self.global_signal else None}
        limits = {"fd_threshold": self.max_displacement_mm, "std_dvars_threshold": self.max_std_dvars}
        censor = self.denoise == "scrubbing" if self.censor is None else self.censor
        censoring = {**limits, "scrub": SHORTEST_STRETCH} if censor else None
        frame, kept = confounds.load(file, volumes, self.denoise, options | dict.fromkeys(limits, np.inf), censoring)
        if censor:
            quality.note(CENSORED)
        if frame is None:
            quality.note("No confounds were removed.")
            return None, kept
        names = [name for name in frame.columns if not (self.high_pass_hz and name.startswith("cosine"))]
        quality.note(f'{len(names)} {REGRESSED} "{self.denoise}".')
        return frame[names].to_numpy(float), kept

    def _step_s(self, path: Path, header: float) -> float | None:
        """The repetition time: the sidecar's, or else the setting, or else the header's."""
        stated = bids.sidecar(path).get("RepetitionTime") if layout.has_sidecar(path) else None
        if stated is None:
            return self.repetition_time_s or (header if 0 < header <= LONGEST_STEP_S else None)
        if type(stated) not in (int, float) or not 0 < stated <= LONGEST_STEP_S:
            raise InputError(f"RepetitionTime in the sidecar is {stated!r:.40}, but should be in seconds. Correct it.")
        if header and abs(header - stated) > 0.01 * stated:
            quality.warn(f"The sidecar's repetition time of {stated:g} s was used; the header has {header:g} s.")
        return float(stated)


class JoinRuns(Transform, ReduceTrait):
    """From a list of runs (T, R) to one ``MetaTensor`` (sum of T, R), with the regions in ``meta["names"]``.

    Several runs each become z-scores first, since a step between them would correlate all regions. A region that is
    empty or constant in any of them is NaN.

    Raises:
        InputError: The runs have different regions.

    Example:
        >>> JoinRuns()([torch.tensor([[1.0], [2.0], [3.0]]), torch.tensor([[10.0], [30.0], [20.0]])]).T.tolist()
        [[-1.0, 0.0, 1.0, -1.0, 1.0, 0.0]]
    """

    def __call__(self, data: Sequence[torch.Tensor]) -> MetaTensor:
        runs = [run.numpy() for run in data]
        named = {tuple(getattr(run, "meta", {}).get("names", ())) for run in data} - {()}
        widths = sorted({run.shape[1] for run in runs})
        if len(widths) > 1 or len(named) > 1:
            found = f"{widths[0]} and {widths[-1]} columns" if len(widths) > 1 else "other names"
            raise InputError(f"the runs have different regions ({found}). Give runs from one atlas.")
        if len(runs) > 1:
            quality.note(f"{len(runs)} {JOINED}")
            usable = np.all([np.ptp(run, axis=0) > 0 for run in runs], axis=0)
            centred = [np.where(usable, run - run.mean(0), np.nan) for run in runs]
            runs = [run / run.std(0, ddof=1) for run in centred]
        return MetaTensor(torch.from_numpy(np.concatenate(runs)), meta={"names": list(named.pop()) if named else []})


ReadRunsd = dictionary_version(ReadRuns)
CleanRunsd = dictionary_version(CleanRuns)
JoinRunsd = dictionary_version(JoinRuns)


@contextmanager
def _within_run(file: Path, number: int, count: int) -> Iterator[None]:
    """Where a visit has several runs, an error names its file and a measure its number."""
    measures = quality.current().measures
    before = len(measures)
    with located(file.name if count > 1 else ""):
        yield
    if count > 1:
        for measure in measures[before:]:
            measure.name += f", run {number}"
