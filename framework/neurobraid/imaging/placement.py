"""Where a scan lies in standard space, and where an atlas lies on it.

What is found is kept in the volume's ``meta``, so that no scan is registered twice:

- ``to_template``: the 4 x 4 matrix from the scan's RAS mm to MNI152NLin6Asym. A modality may set it by itself.
- ``displacement``: the rest of a deformable warp, on ``t1_warp.FIELD_GRID``.
- ``anatomy_to_template``: the matrix from the person's T1 scan, where the scan followed that.
- ``to_standard``: a modality's own matrix straight into the atlas's space. It overrides everything else.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from monai.data import MetaTensor
from monai.transforms import Transform

from neurobraid import quality
from neurobraid.dictionary import dictionary_version
from neurobraid.errors import located
from neurobraid.imaging import registration
from neurobraid.imaging.affine import _Fit
from neurobraid.imaging.anatomy import ReadT1, SegmentT1
from neurobraid.imaging.atlas import Atlas
from neurobraid.imaging.atlas_space import is_standard as is_standard
from neurobraid.imaging.atlas_space import looks_standard, onto_atlas
from neurobraid.imaging.coregistration import coregister
from neurobraid.imaging.labels import Labels
from neurobraid.imaging.methods import BY_AFFINE, BY_ANATOMY
from neurobraid.imaging.spaces import ICBM2009, nearest_standard
from neurobraid.imaging.t1_warp import FIELD_GRID
from neurobraid.imaging.template import TO_ICBM2009
from neurobraid.imaging.warp import Warp

IN_PLACE_MM = 2.5
"""A scan this near to the template is left where it is."""
OUT_OF_PLACE_MM = 12
"""A scan that is said to be in standard space draws a warning if it lies this far from the template."""
ADVICE = "If it is aligned with the atlas already, set register: false."


@dataclass(eq=False)
class Register(Transform):
    """Find where a volume (1, X, Y, Z) lies in standard space, and return it with that in its ``meta``.

    No voxel changes. ``Parcellate``, ``AverageRegions`` and ``ToTemplate`` register by themselves where it has not
    been done, so use this to register once for several of them, or before a step that spoils the contrast.

    Args:
        atlas: The atlas that will be used, if any. A scan that is in its space already is not registered.
        register: True to register, False if the scan is in the right space, or None to decide from the scan.
        anatomy: The person's T1 scan. The volume is fitted to it rigidly, and follows its deformable warp.
        cache_dir: A folder in which to keep the T1 scan's warp.

    Raises:
        InputError: The fit cannot be trusted.
    """

    atlas: Atlas | None = None
    register: bool | None = None
    anatomy: Path | str | None = None
    cache_dir: Path | str | None = None

    def __post_init__(self) -> None:
        self.atlas = None if self.atlas is None else Atlas.of(self.atlas)

    def __call__(self, volume: MetaTensor, guide: MetaTensor | None = None) -> MetaTensor:
        """``guide`` is an image in the same position that shows the head better. It is fitted instead."""
        placed = MetaTensor(volume.as_tensor(), meta=dict(volume.meta), applied_operations=volume.applied_operations)
        settings = (self.register, self.anatomy, self.cache_dir, guide)
        if self.atlas is None:
            template_warp(placed, *settings)
        else:
            place_atlas(placed, self.atlas, *settings)
        return placed


Registerd = dictionary_version(Register)


def template_warp(
    volume: MetaTensor,
    register: bool | None = None,
    anatomy: Path | str | None = None,
    cache_dir: Path | str | None = None,
    guide: MetaTensor | None = None,
) -> Warp:
    """The warp between a scan and MNI152NLin6Asym. The arguments and errors are those of ``Register``."""
    if "to_standard" in volume.meta:
        return Warp(np.asarray(volume.meta["to_standard"], float))
    if "to_template" not in volume.meta:
        standard = nearest_standard(space_of(volume))
        if register is False or (register is None and standard):
            _check_in_place(volume, guide)
            return Warp(np.linalg.inv(TO_ICBM2009)) if standard == ICBM2009 else Warp()
        if anatomy is None:
            _register(volume, register, guide)
        else:
            _follow_anatomy(volume, anatomy, cache_dir, guide)
    displacement = volume.meta.get("displacement")
    return Warp(
        np.asarray(volume.meta["to_template"], float),
        None if displacement is None else np.asarray(displacement),
        FIELD_GRID,
    )


def place_atlas(
    volume: MetaTensor,
    atlas: Atlas,
    register: bool | None = None,
    anatomy: Path | str | None = None,
    cache_dir: Path | str | None = None,
    guide: MetaTensor | None = None,
) -> tuple[Labels, Warp]:
    """An atlas's regions, and the warp between the scan and them. Arguments and errors are as for ``Register``."""
    space = space_of(volume)
    if "to_standard" in volume.meta:
        matrix = np.asarray(volume.meta["to_standard"], float)
        return _declared_labels(atlas, space if np.array_equal(matrix, np.eye(4)) else None), Warp(matrix)
    declares_place = space is not None and (nearest_standard(space) or atlas.labels().space == space)
    if "to_template" not in volume.meta and (register is False or (register is None and declares_place)):
        labels = _declared_labels(atlas, space)
        if quality.wanted() and looks_standard(labels):
            _check_in_place(volume, guide)
        return labels, Warp()

    labels = atlas.labels()
    on_its_grid = register is None and space is None and not atlas.built_in and shares_grid(volume, labels)
    if on_its_grid and "to_template" not in volume.meta and not _is_misplaced(volume, labels, guide):
        quality.note("Not registered: the scan is on the atlas's own grid.")
        return labels, Warp()
    warp = template_warp(volume, register, anatomy, cache_dir, guide)
    return labels, onto_atlas(labels, warp, volume.meta.get("anatomy_to_template"), on_its_grid=on_its_grid)


def to_standard(volume: MetaTensor, atlas: Atlas | None = None, register: bool | None = None) -> np.ndarray:
    """The affine part of ``place_atlas``, or of ``template_warp`` where there is no atlas: a 4 x 4 matrix."""
    return (template_warp(volume, register) if atlas is None else place_atlas(volume, atlas, register)[1]).matrix


def space_of(volume: MetaTensor) -> str | None:
    """The space that the scan declares. An axis convention is none."""
    space = volume.meta.get("declared_space")
    return None if space is None or str(space) in ("RAS", "LPS") else str(space)


def shares_atlas(volume: MetaTensor, atlas: Atlas | None) -> bool:
    """Whether the scan declares the space of a user's own atlas, or declares none and is on its grid."""
    if atlas is None or atlas.built_in:
        return False
    space = space_of(volume)
    return shares_grid(volume, atlas.labels()) if space is None else atlas.labels().space == space


def shares_grid(volume: MetaTensor, labels: Labels) -> bool:
    """Whether the scan's voxels are those of the label image, in whatever order each stores its axes."""
    return labels.has_grid(volume.shape[1:], np.asarray(volume.affine))


def _follow_anatomy(
    volume: MetaTensor, anatomy: Path | str, cache_dir: Path | str | None, guide: MetaTensor | None
) -> None:
    with located(f'the "anatomy" scan {Path(anatomy).name}'), quality.recording() as record:
        segmented = SegmentT1(cache_dir=cache_dir)(ReadT1()(anatomy))
    if record.concerns:
        quality.warn("The T1 scan's own registration raised a concern. Check the overlay.")
    to_anatomy = coregister(volume if guide is None else guide, segmented)
    quality.note(BY_ANATOMY)
    volume.meta["anatomy_to_template"] = segmented.meta["to_template"]
    volume.meta["to_template"] = np.asarray(segmented.meta["to_template"]) @ to_anatomy
    volume.meta["displacement"] = segmented.meta["displacement"]


def _register(volume: MetaTensor, register: bool | None, guide: MetaTensor | None) -> None:
    fit = registration.accepted(registration.attempt(volume if guide is None else guide), ADVICE)
    if guide is None:
        _check_contrast(volume, fit)
    if register is None and space_of(volume) is None and registration.distance_mm(fit) <= IN_PLACE_MM:
        quality.note("Not registered: the scan declares no space, but fits the MNI template where it lies.")
        volume.meta["to_template"] = np.eye(4)
    else:
        quality.note(BY_AFFINE)
        volume.meta["to_template"] = np.linalg.inv(fit.to_scan)


def _declared_labels(atlas: Atlas, space: str | None) -> Labels:
    """The regions for a scan that is used where it lies."""
    if space is None or nearest_standard(space):
        return atlas.labels(space)
    labels = atlas.labels()
    if labels.space not in (None, space):
        quality.warn(f"The scan declares the space {space}, but was taken to be in {labels.space}.")
    return labels


def _is_misplaced(volume: MetaTensor, labels: Labels, guide: MetaTensor | None) -> bool:
    """Whether a scan was only resampled to the grid of an atlas in standard space, and never aligned with it."""
    if not looks_standard(labels):
        return False
    result = registration.attempt(volume if guide is None else guide)
    return result.fit is not None and registration.distance_mm(result.fit) > 2 * IN_PLACE_MM


def _check_in_place(volume: MetaTensor, guide: MetaTensor | None) -> None:
    """Look at a scan that is said to be in standard space. Only a clear fit elsewhere counts against it."""
    if not quality.wanted():
        return
    if fault := registration.size_fault(volume):
        quality.warn(f"The scan was taken to be in MNI space, but {fault}.")
    fit = registration.attempt(volume if guide is None else guide).fit
    if fit is None:
        return
    if guide is None:
        _check_contrast(volume, fit)
    distance = registration.distance_mm(fit)
    if distance > OUT_OF_PLACE_MM:
        quality.warn(
            f"The scan was taken to be in MNI space, but its brain lies {distance:.0f} mm from the template's, and is "
            f"turned by {fit.tilt_degrees:.0f} degrees. Check its header's orientation and voxel size."
        )


def _check_contrast(volume: MetaTensor, fit: _Fit) -> None:
    """A modality sets ``meta["bright_tissue"]`` to "grey" where grey matter must be brighter than white."""
    grey, white = fit.levels[:2]
    if volume.meta.get("bright_tissue") == "grey" and white > 1.1 * grey:
        quality.warn(
            "White matter is brighter than grey, unlike in this kind of scan. Check that it is the right file."
        )
