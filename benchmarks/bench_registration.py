"""Affine registration of PET, ASL and SPECT under known moves, against ANTsPy's ``Affine``, by CPU time on one thread.

The error is the mean distance from the truth over the brain. The group images need NEUROBRAID_DATA, and their error
includes the difference between their own MNI template and ours. ANTsPy is given the template image that suits each.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from tests.framework.imaging.heads import moved

from benchmarks.peer_ants import as_ants, cpu_seconds, load_ants
from neurobraid.imaging import ReadVolume, Template, as_volume, register
from neurobraid.imaging.sampling import blurred
from neurobraid.imaging.template import standard_template, template_t1, tissues
from neurobraid.imaging.volume import voxels_and_affine
from neurobraid.simulation.brain import brain
from neurobraid_plugins.modalities.spect.alignment import dat_template

MOVES = 3
REAL = {
    "FDG PET": "group_maps/fdg_cmrglc_group_mni_3mm.nii.gz",
    "ASL": "group_maps/asl_cbf_group_mni_3mm.nii.gz",
    "amyloid PET, negative": "amyloid/rpop_FBP_neg.nii.gz",
    "amyloid PET, positive": "amyloid/rpop_FBP_pos.nii.gz",
}
Image = tuple[np.ndarray, np.ndarray]


def cases() -> Iterator[tuple[str, Image, Template | None, Image]]:
    """A name, a scan in MNI space, our template, and the peer's."""
    maps, head, rng = tissues(), brain(3), np.random.default_rng(0)
    grey = blurred(maps.grey + 0.25 * maps.white, 6), maps.affine
    yield "simulated FDG PET", (head.uptake(rng), head.affine), None, grey
    yield "simulated ASL", (head.blood_flow(rng), head.affine), None, grey
    dat = dat_template()
    counts = rng.poisson(25 * ndimage.zoom(dat.image, 0.5, order=1, grid_mode=True, mode="nearest")).astype("f4")
    halving = np.diag([*np.divide(dat.image.shape, counts.shape), 1])
    halving[:3, 3] = (halving.diagonal()[:3] - 1) / 2
    yield "simulated DaT SPECT", (blurred(counts, 6, 4), dat.affine @ halving), dat, (dat.image, dat.affine)
    for name, file in REAL.items() if "NEUROBRAID_DATA" in os.environ else ():
        voxels, affine = voxels_and_affine(ReadVolume()(Path(os.environ["NEUROBRAID_DATA"], file)))
        target = (blurred(template_t1(), 6), maps.affine) if "amyloid" in name else grey
        yield name, (np.nan_to_num(voxels), affine), None, target


def main() -> None:
    ants, points = load_ants(), standard_template().probes[1][::20]
    for name, (voxels, affine), template, target in cases():
        rng, rows = np.random.default_rng(0), []
        register(as_volume(voxels, affine), template)  # The template is prepared once in a process.
        for _ in range(MOVES):
            move = moved(rng.uniform(-12, 12, 3), rng.uniform(0.88, 1), rng.uniform(-30, 30, 3))
            truth = apply_affine(move, points)
            matrix, ours = cpu_seconds(register, as_volume(voxels, move @ affine), template)
            fit, theirs = cpu_seconds(ants.registration, as_ants(*target), as_ants(voxels, move @ affine), "Affine")
            transform = ants.read_transform(fit["fwdtransforms"][0])
            found = apply_affine(np.linalg.inv(matrix), points), [transform.apply_to_point(p) for p in points]
            rows.append([ours, theirs, *(np.linalg.norm(places - truth, axis=1).mean() for places in found)])
        ours, theirs, our_mm, their_mm = np.median(rows, axis=0)
        print(
            f"| Affine registration, {name} | {ours:.2f} s, error {our_mm:.1f} mm | {theirs:.2f} s, "
            f"error {their_mm:.1f} mm | {theirs / ours:.0f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
