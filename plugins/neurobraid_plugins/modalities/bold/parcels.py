"""One run's regional time series from a 4-D image, which is read one volume at a time."""

from pathlib import Path

import numpy as np
from nibabel.affines import obliquity

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, Labels, as_volume, registration
from neurobraid.imaging.overlay import overlay
from neurobraid.imaging.parcellation import MIN_COVERAGE
from neurobraid.imaging.placement import is_standard, template_warp, to_standard
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.spaces import OWN_SPACES, declared_space
from neurobraid.imaging.streaming import RegionalMeans, Series
from neurobraid.tables import Numbers
from neurobraid_plugins.modalities.bold import layout

FEWEST_VOLUMES = 3
IN_PLACE_MM = 3.5
"""About one voxel. A run that registration would move by less was normalised already, and better than we could."""


def read_image(
    path: Path, atlas: Atlas | None, register: bool | None, min_coverage: float, orientation: str | None
) -> tuple[Numbers, float | None]:
    """The mean (T, R) of each region's voxels, and the repetition time in seconds if the header has it.

    The arguments are those of ``ReadRuns``. A region with no data is all NaN.

    Raises:
        InputError: The image is damaged, raw, no time series, or not in the atlas's space.
    """
    if layout.is_raw(path, trusted=register is False) and not layout.confounds_file(path):
        raise InputError(
            "this is raw BOLD, which needs motion correction and normalising. Run fMRIPrep (https://fmriprep.org), "
            "and give its *_desc-preproc_bold.nii.gz. If it is preprocessed, put its space-<name> in the file's name."
        )
    series = Series(path, orientation)
    if len(series) < FEWEST_VOLUMES:
        volumes = "1 volume" if len(series) == 1 else f"{len(series)} volumes"
        raise InputError(
            f"the image has {volumes}, but a correlation needs a time series. "
            "Give the 4-D run, or leave the cell empty to mark it missing."
        )
    if atlas is None:
        raise InputError("a 4-D image needs an atlas to give regional series. Give one, such as schaefer400.")
    labels, affine = _placed(series, atlas, register)
    grid, mask = labels.on_grid(series.shape, affine), series.brain_mask()
    if mask is not None:
        quality.note("Only voxels in the brain mask were averaged.")
        inside, whole = (np.bincount(part, minlength=len(labels.ids) + 1) for part in (grid[mask], grid.ravel()))
        covered = inside / whole.clip(1) >= min_coverage
        grid = np.where(mask & covered[grid], grid, 0)
    means = RegionalMeans(grid, len(labels.ids))
    values = np.empty((len(series), len(labels.ids)))
    probes = _probes(labels)
    seen, middle = np.zeros(len(probes), bool), len(series) // 2
    for index, volume in enumerate(series):
        values[index] = means(volume)
        if index in (middle, len(series) - 1):
            seen |= np.nan_to_num(sample_at(volume, affine, probes, order=0)) != 0
        if index == middle and quality.wanted():
            _look_at(volume.astype(np.float32), affine, labels)
    if mask is not None:
        seen &= sample_at(mask.view("u1"), affine, probes, order=0) > 0
    if seen.mean() < MIN_COVERAGE:
        raise InputError(
            f"the run has data in only {seen.mean():.0%} of the atlas. Check that it covers the brain, "
            "and is in the atlas's space."
        )
    quality.measure("Atlas coverage", 100 * seen.mean(), "%", low=90)
    known = np.isfinite(values)
    in_every_volume = known[known.any(1)].all(0)
    values[:, ~in_every_volume] = np.nan
    return Numbers(values, labels.names), series.step_s


def _probes(labels: Labels) -> np.ndarray:
    """About 5,000 points (N, 3) spread over the regions."""
    return labels.points[:: 1 + len(labels.points) // 5000]


def _look_at(volume: np.ndarray, affine: np.ndarray, labels: Labels) -> None:
    """Record the visit's picture, and a warning if a run that shows its anatomy lies far from where it is said to."""
    if quality.current().picture is None:
        quality.picture(overlay(volume, affine, labels))
    denoised = np.mean(volume < 0) > 0.05
    if not denoised and is_standard(labels):
        template_warp(as_volume(volume, affine), register=False)


def _placed(series: Series, atlas: Atlas, register: bool | None) -> tuple[Labels, np.ndarray]:
    """The atlas for this run, and the affine from the run's voxels into the atlas's space."""
    space = declared_space(series.path)
    if register:
        matrix = to_standard(as_volume(_anatomy(series), series.affine), atlas, register=True)
        return atlas.labels(), matrix @ series.affine
    if space in (None, *OWN_SPACES) and register is False:
        return atlas.labels(), series.affine
    own = space in OWN_SPACES or (space is None and layout.confounds_file(series.path) is not None)
    if own and (space is None or atlas.labels().space != space):
        raise InputError(
            f"the run is in the person's own space ({space or 'its name has no space-'}), not the atlas's. Give the "
            "one from fMRIPrep's --output-spaces MNI152NLin2009cAsym, or set register: false if the atlas fits it."
        )
    if space is not None:
        return atlas.labels(space), series.affine
    if is_standard(atlas.labels()):
        return atlas.labels(), _correction(series, atlas) @ series.affine
    quality.note("The run declares no space and the atlas is not in MNI space, so they were taken to share one.")
    return atlas.labels(), series.affine


def _anatomy(series: Series) -> np.ndarray:
    """An image (X, Y, Z) that shows the head: the mean, or the SD where denoising has taken the mean away."""
    total, squares = np.zeros(series.shape, order="F"), np.zeros(series.shape, order="F")
    for volume in series:
        finite = np.nan_to_num(volume.astype(float), posinf=0, neginf=0, copy=False)
        total += finite
        squares += finite**2
    mean = total / len(series)
    spread = np.sqrt((squares / len(series) - mean**2).clip(0))
    return mean if mean.mean() > spread.mean() else spread


def _correction(series: Series, atlas: Atlas) -> np.ndarray:
    """For a run that declares no space: the 4 x 4 matrix into the atlas's, which is the identity if it lies there."""
    anatomy = _anatomy(series)
    volume = as_volume(anatomy, series.affine)
    fit = registration.attempt(volume).fit
    if fit is not None and registration.distance_mm(fit) > IN_PLACE_MM:
        quality.note(
            f"The run declares no space, and lay {registration.distance_mm(fit):.0f} mm from the MNI template."
        )
        return to_standard(volume, atlas, register=True)
    if fit is not None:
        quality.note("The run declares no space, but fits the MNI template where it lies.")
        return np.eye(4)
    head = anatomy > 0.2 * np.percentile(anatomy, 98)
    upright = np.degrees(obliquity(series.affine)).max() < 1
    if not upright or sample_at(head.view("u1"), series.affine, _probes(atlas.labels()), order=0).mean() < 0.9:
        raise InputError(
            "the run declares no space, does not lie where the atlas does, and could not be registered to it. "
            "Normalise it first. If it is in the atlas's space already, set register: false."
        )
    say = quality.note if head.mean() > 0.95 else quality.warn
    say("The run declares no space and shows too little anatomy to check it, so it was taken to be in the atlas's.")
    return np.eye(4)
