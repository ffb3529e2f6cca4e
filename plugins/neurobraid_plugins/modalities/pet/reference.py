"""The reference region of an SUVR."""

from pathlib import Path

import numpy as np
from monai.data import MetaTensor

from neurobraid import quality
from neurobraid.contracts import Context
from neurobraid.errors import InputError, choices, located
from neurobraid.imaging.atlas_space import is_standard
from neurobraid.imaging.bids import is_volume
from neurobraid.imaging.labels import Labels
from neurobraid.imaging.placement import place_atlas, shares_grid, space_of, template_warp
from neurobraid.imaging.reading import open_volume, read_single, voxels_and_affine
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.spaces import nearest_standard
from neurobraid.imaging.template import tissues
from neurobraid.imaging.warp import Warp

WHOLE_BRAIN = ("brain",)
BUILT_IN = ("brain", "cerebellum", "pons")
MIN_IN_VIEW = 0.5
ATLAS_AS_BRAIN = "The atlas is not in MNI space, so all of its regions together stood for the brain."


def is_mask(part: str) -> bool:
    """Whether a part of the reference names a file."""
    return is_volume(Path(part))


def reference_mean(
    volume: MetaTensor, parts: tuple[str, ...], context: Context, orientation: str | None = None
) -> float:
    """The mean over the scan's own voxels in the union of ``parts``: built-in regions, an atlas's, or mask files.

    ``orientation`` is for masks. Raises InputError for a region that is unknown, empty or mostly out of view.
    """
    voxels, affine = voxels_and_affine(volume)
    has_data = np.isfinite(voxels) & (voxels != 0)
    inside, seen = np.zeros(voxels.shape, bool), []
    for part in parts:
        if is_mask(part):
            region, warp = _mask(part, volume, context, orientation)
        elif part in BUILT_IN:
            region, warp = _built_in(part, volume, context)
        else:
            region, warp = _atlas_region(part, volume, context)
        seen.append(sample_at(has_data.view(np.uint8), affine, warp.to_scan(region.points), order=0))
        inside |= (region.on_grid(voxels.shape, affine, warp) > 0) & has_data
    in_view = float(np.concatenate(seen).mean())
    if in_view < MIN_IN_VIEW or not inside.any():
        raise InputError(
            f'the scan has data in only {in_view:.0%} of the reference region. Choose another "reference".'
        )
    mean = float(voxels[inside].mean(dtype=float))
    if mean <= 0:
        raise InputError(f'the reference region\'s mean is {mean:.3g}. Check the scan, or choose another "reference".')
    quality.measure("Reference region in the field of view", 100 * in_view, "%", low=80)
    quality.note(f"SUVR against: {', '.join('a mask' if is_mask(part) else part for part in parts)}.")
    return mean


def _mask(part: str, volume: MetaTensor, context: Context, orientation: str | None) -> tuple[Labels, Warp]:
    path = Path(part).expanduser()
    with located(f"the reference mask {path.name}"):
        image = open_volume(path, orientation)
        inside = read_single(image) > 0.5
    region = _region(inside, image.affine, path.name)
    if shares_grid(volume, region):
        return region, Warp()
    if context.atlas is None:
        return region, template_warp(volume, context.register, context.anatomy, context.cache_dir)
    return region, _placed_atlas(volume, context)[1]


def _atlas_region(part: str, volume: MetaTensor, context: Context) -> tuple[Labels, Warp]:
    names = context.atlas.labels().names if context.atlas else ()
    if part not in names:
        advice = choices(part, [*BUILT_IN, *names])
        raise InputError(f'the reference "{part}" is no built-in region, region of the atlas or mask file. {advice}')
    labels, warp = _placed_atlas(volume, context)
    return _region(labels.ranks == 1 + labels.names.index(part), labels.affine, part), warp


def _built_in(part: str, volume: MetaTensor, context: Context) -> tuple[Labels, Warp]:
    """These are drawn on the template, and follow the scan's fit to that whatever the atlas."""
    register = context.register
    if context.atlas is not None:
        labels, warp = _placed_atlas(volume, context)
        is_in_mni = context.atlas.built_in or is_standard(labels) or nearest_standard(space_of(volume))
        if part == "brain" and not is_in_mni:
            quality.note(ATLAS_AS_BRAIN)
            return _region(labels.ranks > 0, labels.affine, part), warp
        if "to_template" not in volume.meta:
            # The scan lies on the atlas as it is, and must stay so: a copy keeps any fit out of its meta.
            volume, register = MetaTensor(volume.as_tensor(), meta=dict(volume.meta)), not is_in_mni
    maps = tissues()
    masks = {
        "brain": maps.grey + maps.white > 0.5,
        "cerebellum": maps.cerebellum & (maps.grey > 0.7),
        "pons": maps.pons,
    }
    return _region(masks[part], maps.affine, part), template_warp(volume, register, context.anatomy, context.cache_dir)


def _placed_atlas(volume: MetaTensor, context: Context) -> tuple[Labels, Warp]:
    assert context.atlas is not None
    return place_atlas(volume, context.atlas, context.register, context.anatomy, context.cache_dir)


def _region(inside: np.ndarray, affine: np.ndarray, name: str) -> Labels:
    if not inside.any():
        raise InputError(f'the reference "{name}" has no voxel. Choose another.')
    return Labels(inside.astype(np.uint8), affine, (1,), (name,))
