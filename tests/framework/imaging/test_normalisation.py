import io
import pickle

import nibabel as nib
import numpy as np
import pytest
from monai.data import CacheDataset, DataLoader
from monai.transforms import Compose, CopyItemsd, Lambdad
from PIL import Image
from tests.framework.imaging.heads import moved

from neurobraid.errors import InputError
from neurobraid.imaging import (
    Atlas,
    AverageRegionsd,
    Parcellated,
    ReadVolume,
    Registerd,
    ToTemplate,
    ToTemplated,
    as_volume,
    registration,
    template_background,
    template_grid,
)
from neurobraid.imaging.overlay import PIXELS, overlay, template_outline
from neurobraid.imaging.sampling import grid_points
from neurobraid.simulation.brain import brain

MOVE = moved((12, -8, 10), 0.92, (20, -30, 60))


def test_values_land_at_their_mni_positions_and_none_beyond_the_brain():
    ramp = 200 + grid_points(brain().grey.shape, brain().affine) @ [1, 0.2, -0.5]
    volume = ToTemplate(5, register=False)(as_volume(ramp, brain().affine))
    shape, affine = template_grid(5)
    np.testing.assert_array_equal(volume.affine, affine)
    inside, points = template_background(5) > 0.3, grid_points(shape, affine)
    np.testing.assert_allclose(volume[0].numpy()[inside], (200 + points @ [1, 0.2, -0.5])[inside], rtol=0.005)
    assert not volume[0].numpy()[(points[..., 1] > 45) & (points[..., 2] < -40)].any()


def test_a_moved_scan_gives_the_volume_of_an_unmoved_one():
    scan = brain().uptake(np.random.default_rng(0))
    still, brought_back = (ToTemplate(4)(as_volume(scan, move @ brain().affine)) for move in (np.eye(4), MOVE))
    assert (still - brought_back).abs().mean() < 0.02 * still.mean()


def test_a_scan_that_misses_the_template_is_refused():
    with pytest.raises(InputError, match="little or none of the template's brain"):
        ToTemplate(4, register=False)(as_volume(brain().grey, moved(mm=(0, 0, 400)) @ brain().affine))


def test_the_transforms_work_in_monai_s_own_data_set_and_register_once(tmp_path, monkeypatch):
    calls, attempt = [], registration.attempt
    monkeypatch.setattr(registration, "attempt", lambda volume: calls.append(1) or attempt(volume))
    brain().atlas.write(path := tmp_path / "atlas_space-MNI152NLin6Asym.nii.gz")
    nib.save(nib.Nifti1Image(brain().grey, MOVE @ brain().affine), tmp_path / "scan.nii")
    steps = [
        Lambdad("pet", ReadVolume(), track_meta=False),
        Registerd("pet"),
        CopyItemsd("pet", 2, ["means", "samples"]),
        AverageRegionsd("means", Atlas(path)),
        Parcellated("samples", Atlas(path)),
        ToTemplated("pet", voxel_mm=8),
    ]
    rows = 2 * [{"pet": str(tmp_path / "scan.nii")}]
    dataset = CacheDataset(rows, pickle.loads(pickle.dumps(Compose(steps))), progress=False)
    (batch,) = DataLoader(dataset, batch_size=2)
    assert len(calls) == 2 and batch["pet"].shape == (2, 1, 20, 24, 20)
    truth = [brain().grey[brain().atlas.array == label].mean() for label in range(1, 33)]
    np.testing.assert_allclose(batch["means"][0], truth, rtol=0.01)
    np.testing.assert_allclose(batch["samples"][1].nanmean(0), truth, rtol=0.02)


def test_an_overlay_shows_no_face():
    affine = moved(scale=4, mm=(-120, -140, -140))
    _, y, z = np.moveaxis(grid_points((60, 70, 70), affine), -1, 0)
    face, occiput = (y > 55) & (z < -38), (y < -55) & (z < -38)
    bright = []
    for part in (face, occiput):
        picture = Image.open(io.BytesIO(overlay(part.astype("f4"), affine, template_outline())))
        bright.append((np.asarray(picture)[20:, 2 * PIXELS :, 2] > 200).sum())
    assert bright[0] == 0 and bright[1] > 500
