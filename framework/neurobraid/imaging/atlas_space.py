"""Which space a user's atlas is in. Most files do not say, so the regions are tried in each against the anatomy."""

from functools import lru_cache

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import registration
from neurobraid.imaging.labels import Labels
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.spaces import ICBM2009, OWN_SPACES, nearest_standard
from neurobraid.imaging.template import TO_ICBM2009, standard_template, tissues
from neurobraid.imaging.volume import as_volume
from neurobraid.imaging.warp import Warp

MIN_IN_BRAIN = 0.8
WHOLE_BRAIN_ML = 300
"""Regions that fill more than this show enough of a brain to be registered themselves."""


def onto_atlas(labels: Labels, warp: Warp, anatomy: np.ndarray | None = None, *, on_its_grid: bool = False) -> Warp:
    """The warp from a scan to an atlas that is in MNI space, in the scan's own, in its T1 scan's, or in some other.

    Args:
        labels: The atlas.
        warp: From the scan to MNI152NLin6Asym.
        anatomy: The 4 x 4 matrix from the person's T1 scan to MNI152NLin6Asym, if there is one.
        on_its_grid: The scan is on the atlas's grid, which speaks for their sharing a space.

    Raises:
        InputError: The regions lie in the brain in none of those spaces.
    """
    if standard := nearest_standard(labels.space):
        return warp.followed_by(TO_ICBM2009) if standard == ICBM2009 else warp

    # Each guess is a map from the atlas to the template, with a head start. A few small regions can match by chance.
    chance = 0.02 + 0.6 / np.sqrt(_millilitres(labels))
    guesses = {"scan": (warp.matrix, chance if on_its_grid else 0)}
    if labels.space not in OWN_SPACES:
        guesses["MNI"] = np.eye(4), chance if _has_standard_grid(labels) and not on_its_grid else 0
    if anatomy is not None:
        guesses["T1"] = np.asarray(anatomy, float), 0.01
    if (own := _own_registration(labels)) is not None:
        guesses["other"] = own, -0.05
    scores = {}
    for name, (matrix, head_start) in guesses.items():
        in_brain, purity = _match(labels, matrix)
        if in_brain >= MIN_IN_BRAIN:
            scores[name] = purity + head_start
    best = max(scores, key=scores.__getitem__, default=None)

    if best == "MNI":
        return warp
    if best == "scan" or (best is None and (on_its_grid or labels.space in OWN_SPACES)):
        quality.note("The atlas is in the scan's own space, so it was used where it lies.")
        return Warp()
    if best == "T1":
        quality.note("The atlas is in the space of the person's T1 scan.")
        return Warp(np.linalg.solve(guesses[best][0], warp.matrix))
    if best == "other":
        quality.warn(
            "The atlas lies neither in MNI space nor on the scan, so it was registered too. Check the overlay."
        )
        return warp.followed_by(np.linalg.inv(guesses[best][0]))
    if not (_has_standard_grid(labels) and _holds_the_brain(labels)):
        raise InputError(
            "the atlas's regions lie neither in the brain of MNI space nor in this scan's. Give an atlas in one of "
            'the two, name its T1 scan with "anatomy", or set register: false if it does fit the scan.'
        )
    quality.warn("The scan was registered to MNI space, but much of the atlas lies outside the brain there.")
    return warp


@lru_cache(maxsize=4)
def is_standard(labels: Labels) -> bool:
    """Whether regions are in MNI space: as they declare, or else by lying in its brain on a grid that holds that."""
    if labels.space in OWN_SPACES or nearest_standard(labels.space):
        return labels.space not in OWN_SPACES
    return _match(labels, np.eye(4))[0] >= MIN_IN_BRAIN and _holds_the_brain(labels)


def looks_standard(labels: Labels) -> bool:
    """As ``is_standard``, but stricter: a person's own regions may lie near MNI space, but not on its grid."""
    return _has_standard_grid(labels) and _holds_the_brain(labels) and is_standard(labels)


def _has_standard_grid(labels: Labels) -> bool:
    """Templates have straight axes, and voxel centres on round coordinates. Scans seldom do."""
    quarters = 4 * labels.affine
    return nearest_standard(labels.space) is not None or bool(np.abs(quarters - np.rint(quarters)).max() < 0.01)


def _holds_the_brain(labels: Labels) -> bool:
    indices = apply_affine(np.linalg.inv(labels.affine), standard_template().probes[1])
    return bool(((indices > -1) & (indices < labels.array.shape)).all(1).mean() >= 0.5)


def _millilitres(labels: Labels) -> float:
    return len(labels.points) * float(voxel_sizes(labels.affine).prod()) / 1000


def _match(labels: Labels, to_template: np.ndarray) -> tuple[float, float]:
    """The share of the regions' voxels that fall in the brain, and in the main tissue of their region."""
    every = 1 + len(labels.points) // 20_000
    points, regions = apply_affine(to_template, labels.points[::every]), labels.regions[::every]
    maps = tissues()
    brain, grey, white = (
        sample_at(part, maps.affine, points) for part in (maps.brain.astype(np.float32), maps.grey, maps.white)
    )
    totals = [np.bincount(regions, tissue) for tissue in (grey, white, brain - grey - white)]
    return float(brain.mean()), float(np.max(totals, axis=0).sum() / len(points))


@lru_cache(maxsize=4)
def _own_registration(labels: Labels) -> np.ndarray | None:
    if _millilitres(labels) < WHOLE_BRAIN_ML:
        return None
    fit, fault, _ = registration.attempt(as_volume(labels.array > 0, labels.affine))
    return None if fault or fit is None else np.linalg.inv(fit.to_scan)
