"""The KL connectome against SciPy's ``gaussian_kde`` with the pairs as one matrix product."""

import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial import KDTree
from tests.framework.imaging.definitions import kl

from benchmarks.measuring import compare
from neurobraid import extract
from neurobraid.imaging import Atlas, Parcellate, ReadVolume
from neurobraid.simulation.brain import brain
from neurobraid_plugins.connectomes.divergence import KullbackLeibler

agree = partial(np.testing.assert_allclose, rtol=0, atol=1e-3)


def write_inputs(folder: Path, regions: int, voxel_mm: float) -> tuple[Path, Path]:
    """A simulated scan, and its grey matter cut into parcels."""
    head, rng = brain(voxel_mm), np.random.default_rng(0)
    grey = np.argwhere(head.grey > 0.5)
    labels = np.zeros(head.grey.shape, np.int16)
    labels[tuple(grey.T)] = 1 + KDTree(rng.choice(grey, regions, replace=False)).query(grey)[1]
    scan, atlas = folder / f"scan{regions}.nii.gz", folder / f"atlas{regions}.nii.gz"
    nib.save(nib.Nifti1Image(head.uptake(rng), head.affine), scan)
    nib.save(nib.Nifti1Image(labels, head.affine), atlas)
    return scan, atlas


def run(folder: Path, regions: int, voxel_mm: float) -> None:
    scan, atlas = write_inputs(folder, regions, voxel_mm)
    labels = np.asarray(nib.load(atlas).dataobj)
    inside = labels > 0
    masks = [labels[inside] == label for label in range(1, regions + 1)]

    def split() -> list[np.ndarray]:
        voxels = nib.load(scan).get_fdata()[inside]
        return [voxels[mask] for mask in masks]

    values, lists = Parcellate(Atlas(str(atlas)), register=False)(ReadVolume()(scan)).as_tensor(), split()
    title = f"KL connectome, {regions} regions at {voxel_mm:g} mm"
    compare(title, lambda: KullbackLeibler().build(values), lambda: kl(lists), agree, repeats=9)
    ours = partial(extract, "pet", scan, atlas=atlas, connectome="kl", register=False)
    compare(f"{title}, from the file", ours, lambda: kl(split()), agree, repeats=9)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size in ((100, 4.0), (400, 2.0), (1000, 1.5)):
            run(Path(scratch), *size)
