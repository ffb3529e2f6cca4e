import json
import pickle

import nibabel as nib
import numpy as np
import pytest
from monai.data import CacheDataset, DataLoader
from monai.transforms import Compose
from tests.framework.imaging.test_motion import moved, random_move
from tests.plugins.modalities.pet.exports import SUV, bids, read, save, slices

from neurobraid.errors import InputError
from neurobraid.simulation.brain import brain
from neurobraid.simulation.pet_dicom import write_pet_dicom
from neurobraid_plugins.modalities.pet import AverageFramesd, Pet, ReadPetd, ToSuvd, ToSuvrd


def test_the_steps_work_in_anyone_s_own_data_set(tmp_path):
    dynamic = {"frames": [4000, 5500], "FrameTimesStart": [0, 300], "FrameDuration": [300, 600]}
    rows = [{"pet": str(bids(tmp_path / "a", TracerName="FDG"))}, {"pet": str(bids(tmp_path / "b", **dynamic))}]
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4)), np.eye(4)), tmp_path / "mask.nii")
    steps = [ReadPetd("pet"), AverageFramesd("pet"), ToSuvd("pet"), ToSuvrd("pet", reference=tmp_path / "mask.nii")]
    for count, expected in ((3, SUV), (4, 1)):
        transform = pickle.loads(pickle.dumps(Compose(steps[:count])))
        (batch,) = DataLoader(CacheDataset(rows, transform, progress=False), batch_size=2)
        np.testing.assert_allclose(batch["pet"], np.full((2, 1, 4, 4, 4), expected), rtol=1e-4)


def test_motion_is_corrected_by_default_measured_and_told_in_the_methods(tmp_path):
    head, rng = brain(), np.random.default_rng(0)
    still = head.uptake(rng)
    frames = [still, *(moved(still, head.affine, random_move(rng, head, 8)) for _ in range(3))]
    nib.save(nib.Nifti1Image(np.stack(frames, -1), head.affine), tmp_path / "a_suv.nii")
    (tmp_path / "a_suv.json").write_text(json.dumps({"FrameDuration": [300] * 4}))
    (corrected, record), (blurred, plain) = (
        read(tmp_path / "a_suv.nii"),
        read(tmp_path / "a_suv.nii", correct_motion=False),
    )
    grey = head.grey > 0.5
    assert np.abs(corrected / still.clip(0.1) - 1)[grey].mean() < 0.015
    assert np.abs(blurred / still.clip(0.1) - 1)[grey].mean() > 0.04
    assert 4 < {measure.name: measure.value for measure in record.measures}["Largest head motion"] <= 8
    assert plain.concerns and not record.concerns
    assert "realignment [@friston1995]" in Pet().methods([record])
    assert "realignment" not in Pet().methods([plain])


def test_the_methods_claim_only_what_was_done(tmp_path):
    converted = read(save(tmp_path / "dicom", slices()))[1]
    supplied = read(bids(tmp_path, [1.5], "sub-01_suvr"))[1]
    assert "frames" not in Pet().methods([converted]) and "by body weight" in Pet().methods([converted])
    assert "by body weight" not in Pet().methods([supplied])
    assert "as supplied in 1 of the 2 scans" in Pet().methods([converted, supplied])
    assert "cerebellar grey matter" in Pet(units="suvr", reference="cerebellum").methods([converted])


def test_a_head_that_lost_its_top_slices_is_flagged_where_no_count_can_show_it(tmp_path):
    suv = brain().uptake(np.random.default_rng(0))
    for name, kept, concerns in (("whole", None, 0), ("cut", 32, 1)):
        folder = write_pet_dicom(tmp_path / name, suv[:, :, :kept], brain().affine, NumberOfSlices=None)
        assert sum("NumberOfSlices" in text for text in read(folder)[1].warnings) == concerns


def test_an_orientation_that_names_no_three_axes_is_refused():
    with pytest.raises(InputError, match=r'"orientation" is .LRS., but it should be three letters'):
        Pet.configure({"orientation": "LRS"})
