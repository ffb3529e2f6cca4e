"""A simulated person whose warp from the template is known: large ventricles, a skull and a scalp."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurobraid.imaging.sampling import blurred, grid_points, sample_at
from neurobraid.imaging.template import tissues

SHAPE, VOXEL_MM = (80, 96, 84), 2.4


def moved(degrees=(0, 0, 0), scale=1.0, mm=(0, 0, 0)):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scale, mm)


@dataclass(frozen=True)
class Person:
    in_template: np.ndarray
    """(X, Y, Z, 3): where each voxel is in MNI space."""
    affine: np.ndarray

    def of(self, template_map):
        return sample_at(np.asarray(template_map, "f4"), tissues().affine, self.in_template)

    def labels(self, atlas):
        return sample_at(atlas.ranks, atlas.affine, self.in_template, order=0)

    def image(self, fluid, grey, white, scalp):
        maps = tissues()
        outside_mm = ndimage.distance_transform_edt(~maps.brain, 2)
        brain = fluid * (outside_mm <= 2) + (grey - fluid) * maps.grey + (white - fluid) * maps.white
        return self.of(brain + scalp * ((outside_mm > 7) & (outside_mm <= 13)))

    def t1(self):
        x, _, z = np.moveaxis(self.in_template, -1, 0)
        noise = np.random.default_rng(0).normal(0, 8, SHAPE)
        return np.abs(self.image(120, 340, 500, 550) * np.exp(x / 400 + (z / 150) ** 2) + noise).astype("f4")

    def pet(self, grey=8.0, white=2.0):
        return blurred(self.image(0, grey, white, 1.0), 5, VOXEL_MM)


@cache
def person(seed=0, size=0.92):
    affine = moved((8, 0, -4), VOXEL_MM, (-100, -110, -105))
    points = grid_points(SHAPE, affine)
    centred = apply_affine(moved((-10, 3, 5), 1 / size), points - points.mean((0, 1, 2)))
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(0, 0.045, (3, 3, 6)), rng.uniform(0, 6, (3, 6))
    ripples = 1.3 * np.sin(np.einsum("xyzi,ijk->xyzjk", centred, waves) + phases).sum(-1)
    from_ventricles = centred - [0, 0, 8]
    swelling = 0.45 * from_ventricles * np.exp(-np.square(from_ventricles / [30, 45, 26]).sum(-1, keepdims=True))
    return Person(centred + ripples - swelling + [0, -18, 8], affine)
