"""Deformable registration of real heads against ANTsPy's ``SyN``, and PET with and without ``anatomy``.

Each head is given a known smooth warp. CerebrA is brought from the template to the head and to its warped copy, and the
Dice is between the copy's labels and the head's carried through the known warp. ANTsPy is given our bias-free, masked
brain, and only its registration is timed. Our time is that of all of ``SegmentT1``. It needs NEUROBRAID_DATA.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from tests.framework.imaging.heads import moved

from benchmarks.peer_ants import as_ants, cpu_seconds, load_ants
from neurobraid.imaging import Atlas, Labels, ReadVolume, as_volume, cerebra
from neurobraid.imaging.anatomy import SegmentT1
from neurobraid.imaging.placement import template_warp
from neurobraid.imaging.sampling import blurred, grid_points, sample_at
from neurobraid.imaging.template import TO_ICBM2009, template_t1, tissues
from neurobraid.imaging.volume import voxels_and_affine

HEADS = ("IXI012", "IXI175", "IXI448")
"""The second has very large ventricles."""
WARP_SD_MM, WARP_FWHM_MM = 2.5, 35


def dice(first: np.ndarray, second: np.ndarray) -> float:
    both, one, other = (
        np.bincount(part.ravel(), minlength=103)[1:] for part in (first[first == second], first, second)
    )
    return float(np.mean(2 * both / (one + other).clip(1)))


def against_syn(path: Path, atlas: Labels) -> None:
    ants, (head, affine), rng = load_ants(), voxels_and_affine(ReadVolume()(path)), np.random.default_rng(0)
    shifts = np.stack([blurred(rng.normal(size=head.shape), WARP_FWHM_MM) for _ in range(3)], -1)
    points = grid_points(head.shape, affine)
    sources = points + WARP_SD_MM * shifts / shifts[20:-20, 20:-20, 20:-20].std()
    ours, theirs, seconds = [], [], []
    for image in (head, sample_at(head, affine, sources, order=3)):
        segmented, our_seconds = cpu_seconds(SegmentT1(), as_volume(image, affine))
        ours.append(atlas.on_grid(head.shape, affine, template_warp(segmented)))
        brain = as_ants(sample_at(segmented[0].numpy(), segmented.affine.numpy(), points, order=0), affine)
        fit, their_seconds = cpu_seconds(ants.registration, as_ants(template_t1(), tissues().affine), brain, "SyN")
        labels = as_ants(atlas.ranks, atlas.affine)
        carried = ants.apply_transforms(brain, labels, fit["invtransforms"], "nearestNeighbor", 0, [True, False])
        theirs.append(carried.numpy().astype(int))
        seconds.append([our_seconds, their_seconds])
    our_dice, their_dice = (dice(sample_at(a, affine, sources, order=0), b) for a, b in (ours, theirs))
    our_seconds, their_seconds = np.min(seconds, axis=0)
    print(
        f"| Warp of {path.name[4:10]} | {our_seconds:.1f} s, Dice {our_dice:.3f} | {their_seconds:.1f} s, "
        f"Dice {their_dice:.3f} | {their_seconds / our_seconds:.1f}x |",
        flush=True,
    )


def with_anatomy(path: Path, atlas: Labels) -> None:
    """The true means are over the regions that our own warp gives the T1 scan, so this tests the rest of the path."""
    segmented = SegmentT1()(ReadVolume()(path))
    affine, (_, grey, white) = segmented.affine.numpy(), segmented.numpy()
    pet = blurred(4 * grey + white, 6) * np.random.default_rng(0).normal(1, 0.05, grey.shape)
    scan = as_volume(pet, moved((-10, 5, 8), mm=(12, -20, 90)) @ affine)
    warps = template_warp(segmented), template_warp(scan.clone(), anatomy=path), template_warp(scan.clone())
    means = []
    for placed, warp in zip((affine, scan.affine.numpy(), scan.affine.numpy()), warps, strict=True):
        ranks = atlas.on_grid(pet.shape, placed, warp).ravel()
        means.append(np.bincount(ranks, pet.ravel())[1:] / np.bincount(ranks)[1:])
    is_tissue = np.array(["Ventricle" not in name and "Chiasm" not in name for name in atlas.names])
    guided, alone = (100 * np.abs(found / means[0] - 1)[is_tissue] for found in means[1:])
    print(
        f"| Simulated PET of {path.name[4:10]}: mean (worst) error of regional means | with anatomy "
        f"{guided.mean():.1f}% ({guided.max():.1f}%) | without {alone.mean():.1f}% ({alone.max():.1f}%) | |"
    )


def main(heads: list[str]) -> None:
    data = Path(os.environ["NEUROBRAID_DATA"])
    atlas = Atlas(data / "cerebra" / "cerebra_1mm.nii.gz").labels()
    names = tuple(cerebra.region_names(cerebra.WHOLE).values())
    atlas = replace(atlas, affine=np.linalg.solve(TO_ICBM2009, atlas.affine), names=names)
    for head in heads:
        against_syn(data / "ixi_t1" / "t1" / f"sub-{head}.nii.gz", atlas)
    with_anatomy(data / "ixi_t1" / "t1" / "sub-IXI175.nii.gz", atlas)


if __name__ == "__main__":
    main(sys.argv[1:] or list(HEADS))
