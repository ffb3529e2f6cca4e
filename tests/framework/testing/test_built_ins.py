"""The built-in plugins pass the checks that anyone else's are given."""

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from tests.framework.imaging.heads import person
from tests.plugins.modalities.series import phantoms
from tests.plugins.modalities.test_freesurfer import write_subject

from neurobraid.contracts import Connectome, Kind, Loss, Modality, Model, Shape, Task
from neurobraid.host import installed
from neurobraid.simulation.dat import HEALTHY_SBR, simulate_dat_cohort, simulate_scan
from neurobraid.testing import check_connectome, check_loss, check_modality, check_model, example_cohort

RANDOM = np.random.default_rng(0)
OWN_NETWORK = {"network": {"_target_": "torch.nn.Linear", "_mode_": "callable"}}
SMALL_ENCODER = {"encoder": "two_layer", "encoder_pixels": 32, "autoencoder_epochs": 1}


def built_in(contract):
    return sorted(name for name, offer in installed().offered(contract).items() if offer.distribution == "neurobraid")


def saved(path, write):
    write(path)
    return path


def dat_nifti(folder):
    scan = simulate_scan(HEALTHY_SBR, np.random.default_rng(0))
    return saved(folder / "scan.nii.gz", nib.Nifti1Image(*scan).to_filename)


SOURCES = [
    ("asl", {}, phantoms.asl),
    ("bold", {}, lambda folder: phantoms.fmriprep(folder, phantoms.bold()[0], phantoms.confounds())),
    ("image", {}, lambda folder: saved(folder / "a.png", Image.radial_gradient("L").save)),
    ("image", {}, lambda folder: example_cohort(folder, people=1).scan),
    ("matrix", {}, lambda folder: saved(folder / "a.npy", lambda path: np.save(path, RANDOM.random((9, 9))))),
    ("matrix", {}, lambda folder: saved(folder / "a.txt", lambda path: np.savetxt(path, RANDOM.random((9, 9))))),
    ("pet", {}, lambda folder: example_cohort(folder, people=1).scan),
    ("spect", {}, dat_nifti),
    ("spect", {"output": "volume"}, lambda folder: simulate_dat_cohort(folder, people=1).parent / "spect"),
    (
        "t1",
        {"deformable": False},
        lambda folder: saved(folder / "t1.nii", nib.Nifti1Image(person().t1(), person().affine).to_filename),
    ),
    ("freesurfer", {}, lambda folder: write_subject(folder / "bert")),
    ("tabular", {}, lambda folder: {"age": "61", "sex": "female"}),
]


def test_every_modality_has_a_source_here():
    assert sorted({name for name, *_ in SOURCES}) == built_in(Modality)


@pytest.mark.parametrize(("name", "settings", "source"), SOURCES, ids=[name for name, *_ in SOURCES])
def test_a_modality_keeps_its_contract(tmp_path, name, settings, source):
    atlas = phantoms.atlas(tmp_path) if name == "bold" else None
    check_modality(installed().create(Modality, name, settings), source(tmp_path), atlas=atlas)


@pytest.mark.parametrize("name", built_in(Connectome))
def test_a_builder_keeps_its_contract(name):
    check_connectome(installed().create(Connectome, name, {}))


@pytest.mark.parametrize("name", built_in(Model))
def test_a_model_keeps_its_contract(name):
    known = installed().create(Model, name, OWN_NETWORK if name == "custom" else {})
    small = {key: value for key, value in SMALL_ENCODER.items() if key in type(known).model_fields}
    table = Task({"table": Shape(Kind.VECTOR, (5,))}) if name in ("custom", "xgboost") else None
    check_model(known.model_copy(update=small), task=table)


@pytest.mark.parametrize("name", built_in(Loss))
def test_a_loss_keeps_its_contract(name):
    model = "cross_view_gat" if name in ("contrastive", "diagonal") else "mx_arm"
    check_loss(installed().create(Loss, name, {}), model=installed().create(Model, model, {}))
