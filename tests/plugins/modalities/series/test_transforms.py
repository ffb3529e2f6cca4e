"""The modalities' steps work in anyone's own MONAI pipeline, and give there what the modality gives."""

import pickle
from dataclasses import fields

import nibabel as nib
import numpy as np
import pytest
from monai.data import CacheDataset, DataLoader
from monai.transforms import Compose
from PIL import Image
from tests.plugins.modalities.series import phantoms

from neurobraid import extract
from neurobraid.imaging import Atlas
from neurobraid.simulation.dat import HEALTHY_SBR, simulate_scan
from neurobraid_plugins.modalities import asl, bold, image, matrix, spect


def files(folder):
    nib.Nifti1Image(*simulate_scan(HEALTHY_SBR, np.random.default_rng(0))).to_filename(folder / "dat.nii")
    Image.radial_gradient("L").save(folder / "a.png")
    np.save(folder / "a.npy", np.triu(np.corrcoef(phantoms.bold()[1].T)))
    run = phantoms.fmriprep(folder, phantoms.bold()[0], phantoms.confounds())
    paths = {"asl": phantoms.asl(folder), "bold": run, "spect": "dat.nii", "image": "a.png", "matrix": "a.npy"}
    return {name: str(folder / path) for name, path in paths.items()}


def test_dictionary_versions_pickle_and_fill_a_batch_from_a_cache_dataset(tmp_path):
    visit, atlas = files(tmp_path), phantoms.atlas(tmp_path)
    steps = [
        *(asl.ReadAsld("asl"), asl.ToCbfd("asl", m0_scale=1.1)),
        *(bold.ReadRunsd("bold", atlas=Atlas(str(atlas))), bold.CleanRunsd("bold"), bold.JoinRunsd("bold")),
        *(spect.ReadSpectd("spect"), spect.FindStriatad("spect"), spect.DivideByOccipitald("spect")),
        spect.ToSlabd("spect"),
        *(image.ReadPictured("image"), image.FitPictured("image")),
        *(matrix.ReadMatrixd("matrix"), matrix.RepairMatrixd("matrix")),
    ]
    dataset = CacheDataset([visit, visit], pickle.loads(pickle.dumps(Compose(steps))), progress=False, num_workers=0)
    (batch,) = DataLoader(dataset, batch_size=2)
    for name, path in visit.items():
        settings = {"asl": {"m0_scale": 1.1}, "bold": {"atlas": atlas}}.get(name, {})
        np.testing.assert_allclose(batch[name].as_tensor()[1], extract(name, path, **settings), atol=1e-5)


@pytest.mark.parametrize(
    ("modality", "steps"),
    [
        (asl.Asl, [asl.ReadAsl, asl.ToCbf]),
        (bold.Bold, [bold.ReadRuns, bold.CleanRuns]),
        (image.Picture, [image.ReadPicture, image.FitPicture]),
        (matrix.Matrix, [matrix.ReadMatrix]),
        (spect.Spect, [spect.ReadSpect, spect.ToSlab]),
    ],
)
def test_every_setting_of_a_modality_is_one_of_its_steps_with_the_same_default(modality, steps):
    defaults = {field.name: field.default for step in steps for field in fields(step)}
    settings = modality().model_dump(exclude={"output"})
    assert {name: defaults[name] for name in settings} == settings
