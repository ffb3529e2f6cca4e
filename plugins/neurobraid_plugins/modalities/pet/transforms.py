"""From a PET file to SUV or SUVR, step by step. Each transform has a dictionary version, with a ``d`` after its name.

A whole pipeline is ``Compose([ReadPet(), AverageFrames(), ToSuv()])``. Bad input raises InputError.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from neurobraid import quality
from neurobraid.contracts import Context, dictionary_version
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, bids, motion
from neurobraid.imaging.volume import as_volume
from neurobraid_plugins.modalities.pet.image import read_image
from neurobraid_plugins.modalities.pet.physics import Window
from neurobraid_plugins.modalities.pet.plausibility import check_level, check_size
from neurobraid_plugins.modalities.pet.reference import WHOLE_BRAIN, reference_mean
from neurobraid_plugins.modalities.pet.scanner import read_dicom

REALIGNED = "The frames were realigned rigidly to the first."
NO_SUV = "There is no SUV"


class ReadPet(Transform):
    """From a path to the frames (T, X, Y, Z) in the file's own unit, with decay corrected to one moment.

    The path is a DICOM folder, file or zip archive, or a NIfTI, Analyze, MGH or ECAT file. In the result's ``meta``,
    ``frame_weights`` is for ``AverageFrames``, and ``suv_factor`` (NaN if there is none) for ``ToSuv``. ``tracer`` is
    empty where the scan does not name one.

    Args:
        series: The number, description or UID of the DICOM series, where there are several.
        window_min: Read only the frames whose middles lie from and to these minutes after injection.
        orientation: Where the stored axes point, as in ``LAS``, for files that cannot say which side is left.
    """

    def __init__(self, series: str | None = None, window_min: Window = None, orientation: str | None = None) -> None:
        self.series = None if series is None else str(series)
        self.window_min, self.orientation = window_min, orientation

    def __call__(self, path: Path | str) -> MetaTensor:
        path = Path(path)
        if bids.is_volume(path):
            uptake = read_image(path, self.orientation, self.window_min)
        else:
            uptake = read_dicom(path, self.series, self.window_min)
        check_size(uptake.frames.shape[1:], uptake.affine)
        frames = as_volume(uptake.frames, uptake.affine, space=uptake.space)
        frames.meta.update(frame_weights=uptake.shares, scale=uptake.scale, tracer=uptake.tracer or "")
        if isinstance(uptake.suv_factor, str):
            frames.meta.update(suv_factor=np.nan, no_suv=uptake.suv_factor)
        else:
            frames.meta.update(suv_factor=uptake.suv_factor, no_suv="")
        if uptake.tracer:
            quality.trait("tracer", uptake.tracer)
        if uptake.tracer == "FDG":
            frames.meta["bright_tissue"] = "grey"
        return frames


class AverageFrames(Transform):
    """From frames (T, X, Y, Z) to a static image (1, X, Y, Z): their mean, weighted by ``meta["frame_weights"]``.

    Args:
        correct_motion: Realign the frames to the first, rigidly. The motion is measured either way, for quality
            control.

    >>> frames = as_volume(np.float32([100, 130]).reshape(2, 1, 1, 1), np.eye(4), frame_weights=[1, 2])
    >>> round(AverageFrames()(frames).item())
    120
    """

    def __init__(self, correct_motion: bool = True) -> None:
        self.correct_motion = correct_motion

    def __call__(self, frames: MetaTensor) -> MetaTensor:
        meta = dict(frames.meta)
        weights = np.asarray(meta.pop("frame_weights", np.ones(len(frames))), float)
        if len(frames) == 1:
            return MetaTensor(frames.as_tensor(), meta=meta)
        volumes, affine = frames.as_tensor().cpu().numpy(), frames.affine.cpu().numpy()
        moves = np.tile(np.eye(4), (len(volumes), 1, 1))
        if self.correct_motion or quality.wanted():
            moves = motion.estimate_motion(volumes, affine)
            motion.record_motion(moves, affine, volumes.shape[1:], high_mm=10 if self.correct_motion else 3)
        if self.correct_motion:
            quality.note(REALIGNED)
        total = np.zeros_like(volumes[0], np.float32)
        for volume, weight, move in zip(volumes, weights / weights.sum(), moves, strict=True):
            total += np.float32(weight) * (motion.undo_motion(volume, affine, move) if self.correct_motion else volume)
        return MetaTensor(torch.from_numpy(total)[None], meta=meta)


class ToSuv(Transform):
    """From what ``ReadPet`` or ``AverageFrames`` gave to SUV by body weight, in the same shape. An SUVR stays one.

    Args:
        required: Refuse a scan whose dose, weight or calibration is missing. If False it is left in its own unit, for
            a later step that ignores the scale.
    """

    def __init__(self, required: bool = True) -> None:
        self.required = required

    def __call__(self, volume: MetaTensor) -> MetaTensor:
        meta = dict(volume.meta)
        reason = meta.get("no_suv", "the image did not come from ReadPet, which finds the dose and weight")
        if reason and self.required:
            raise InputError(
                f"no SUV can be computed: {reason}. Supply that, or use units: suvr or the kl connectome, which do "
                "without."
            )
        if reason:
            quality.note(f"{NO_SUV}, because {reason}. The result does not depend on it.")
            return volume
        suv = volume.as_tensor() * float(meta["suv_factor"])
        if quality.wanted():
            check_level(suv[-1].cpu().numpy(), meta["scale"], scale_matters=self.required)
        return MetaTensor(suv, meta=meta | {"suv_factor": 1.0})


class ToSuvr(Transform):
    """From a static image (1, X, Y, Z) to its ratio to the mean of a reference region. An SUVR is left as it is.

    The scan stays on its own grid. The registration that places the region is kept in its ``meta`` for later steps.

    Args:
        reference: ``brain``, ``cerebellum``, ``pons``, a region of the atlas, or a mask file. A list is their union.
        atlas: For regions by name, and for the space of a mask.
        register: True to register, False if the scan is in the atlas's space, or None to decide from the scan.
        anatomy: The person's T1 scan, to guide the registration.
        cache_dir: Where that scan's warp is kept.
        orientation: As for ``ReadPet``, for masks.
    """

    def __init__(
        self,
        reference: str | Path | Sequence[str | Path] = WHOLE_BRAIN,
        atlas: Atlas | None = None,
        register: bool | None = None,
        anatomy: Path | None = None,
        cache_dir: Path | None = None,
        orientation: str | None = None,
    ) -> None:
        self.orientation = orientation
        self.reference = (str(reference),) if isinstance(reference, str | Path) else tuple(map(str, reference))
        atlas = None if atlas is None else Atlas.of(atlas)
        self.context = Context(atlas=atlas, register=register, anatomy=anatomy, cache_dir=cache_dir)

    def __call__(self, volume: MetaTensor) -> MetaTensor:
        if volume.meta.get("scale") == "ratio":
            if self.reference != WHOLE_BRAIN:
                quality.warn('The image is an SUVR already. It keeps its own reference region, not "reference".')
            return volume
        mean = reference_mean(volume, self.reference, self.context, self.orientation)
        meta = volume.meta | {"scale": "ratio", "suv_factor": 1.0, "no_suv": ""}
        return MetaTensor(volume.as_tensor() / mean, meta=meta)


ReadPetd = dictionary_version(ReadPet)
AverageFramesd = dictionary_version(AverageFrames)
ToSuvd = dictionary_version(ToSuv)
ToSuvrd = dictionary_version(ToSuvr)
