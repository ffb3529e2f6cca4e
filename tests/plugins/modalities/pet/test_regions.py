import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation
from tests.framework.imaging.heads import person
from typer.testing import CliRunner

from neurobraid import extract
from neurobraid.cli import app
from neurobraid.errors import InputError
from neurobraid.imaging import registration
from neurobraid.imaging.template import tissues
from neurobraid.simulation.brain import NAMES, brain
from neurobraid.simulation.pet_dicom import write_pet_dicom

ON_THE_TABLE = from_matvec(Rotation.from_euler("xz", [10, -6], degrees=True).as_matrix(), [10, -25, 300])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, head = tmp_path_factory.mktemp("study"), brain()
    head.atlas.write(folder / "atlas.nii.gz")
    suv = head.uptake(np.random.default_rng(0)) * np.where(head.territory == NAMES.index("left_motor"), 0.7, 1)
    write_pet_dicom(folder / "whole", suv, ON_THE_TABLE @ head.affine)
    write_pet_dicom(folder / "stripped", suv, ON_THE_TABLE @ head.affine, PatientWeight=None, Units="CNTS")
    nib.save(nib.Nifti1Image(suv, head.affine), folder / "suv.nii")
    return folder, pd.Series([suv[head.atlas.array == label].mean() for label in head.atlas.ids], NAMES)


def test_a_tilted_export_gives_the_true_regional_means_with_left_kept(study):
    folder, truth = study
    means = extract("pet", folder / "whole", atlas=folder / "atlas.nii.gz")
    assert means.meta["names"] == list(NAMES)
    np.testing.assert_allclose(means, truth, rtol=0.02)


def test_suvr_and_kl_need_neither_weight_nor_calibration(study, monkeypatch):
    (folder, truth), calls, register = study, [], registration.attempt
    monkeypatch.setattr(registration, "attempt", lambda *args, **more: calls.append(1) or register(*args, **more))
    atlas = folder / "atlas.nii.gz"
    ratios = extract("pet", folder / "stripped", atlas=atlas, units="suvr", reference="right_motor")
    np.testing.assert_allclose(ratios, truth / truth["right_motor"], rtol=0.02)
    assert len(calls) == 1
    whole, stripped = (extract("pet", folder / name, atlas=atlas, connectome="kl") for name in ("whole", "stripped"))
    np.testing.assert_allclose(stripped, whole, atol=0.02)


@pytest.mark.parametrize(
    ("reference", "centre_mm"), [("brain", (0, -21, 10)), ("cerebellum", (0, -63, -35)), ("pons", (0, -27, -34))]
)
def test_a_built_in_reference_lies_where_its_anatomy_does(tmp_path, reference, centre_mm):
    """The mean of a ramp over a region is its value at the region's centre."""
    positions = apply_affine(brain().affine, np.moveaxis(np.indices(brain().grey.shape), 0, -1))
    for axis, expected in enumerate(centre_mm):
        nib.save(nib.Nifti1Image(ramp := 200 + positions[..., axis], brain().affine), tmp_path / "ramp.nii")
        suvr = extract("pet", tmp_path / "ramp.nii", units="suvr", reference=reference, register=False)
        assert ramp.max() / suvr.max().item() - 200 == pytest.approx(expected, abs=4)


def test_a_mask_is_a_reference_and_one_out_of_view_is_refused(study, tmp_path):
    (folder, truth), head, mask = study, brain(), tmp_path / "mask.nii"
    settings = {"atlas": folder / "atlas.nii.gz", "units": "suvr", "reference": mask}
    nib.save(nib.Nifti1Image((head.atlas.array == 1).astype("u1"), head.affine), mask)
    np.testing.assert_allclose(extract("pet", folder / "suv.nii", **settings), truth / truth.iloc[0], rtol=1e-5)
    nib.save(nib.Nifti1Image((head.atlas.array == 1).astype("u1"), ON_THE_TABLE @ head.affine), mask)
    with pytest.raises(InputError, match="0% of the reference region"):
        extract("pet", folder / "suv.nii", **settings)


def run(*words):
    return CliRunner().invoke(app, ["extract", "pet", *map(str, words)], catch_exceptions=False)


def test_the_command_writes_the_format_that_the_suffix_names(study, tmp_path):
    folder, truth = study
    assert "decayed to the series time" in run(folder / "whole", tmp_path / "suv.nii.gz").output
    np.testing.assert_allclose(nib.load(tmp_path / "suv.nii.gz").affine, ON_THE_TABLE @ brain().affine, atol=1e-3)
    options = ["--atlas", folder / "atlas.nii.gz", "--no-register"]
    run(folder / "suv.nii", tmp_path / "r.tsv", *options, "--set", "units=suvr", "--set", "reference=[left_motor]")
    table = pd.read_csv(tmp_path / "r.tsv", sep="\t")
    np.testing.assert_allclose(table.loc[0, list(NAMES)], truth / truth["left_motor"], rtol=1e-5)
    for name in ("kl.csv", "kl.npy"):
        run(folder / "suv.nii", tmp_path / name, *options, "--connectome", "kl")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "kl.csv"), np.load(tmp_path / "kl.npy"), atol=1e-7)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["out.png"], "suffix"),
        (["out.csv"], "--atlas"),
        (["out.nii", "--atlas", "schaefer100"], "no image"),
        (["out.nii", "--set", "suvr"], "a key and a value"),
        (["out.nii", "--set", "unit=suvr"], 'Did you mean "units"'),
        (["out.nii", "--set", "reference=pons"], "units: suvr"),
    ],
)
def test_the_command_refuses_a_slip_and_writes_nothing(study, tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        run(study[0] / "suv.nii", tmp_path / words[0], *words[1:])
    assert not list(tmp_path.iterdir())


def test_an_atlas_outside_mni_space_is_its_own_whole_brain(study, tmp_path):
    """Moved by 25 mm, the template's brain would still be in view, and would give a wrong mean."""
    head, suv = brain(), nib.load(study[0] / "suv.nii").get_fdata()
    for name, voxels in (("suv", suv), ("atlas", head.atlas.array)):
        nib.save(nib.Nifti1Image(voxels, from_matvec(np.eye(3), [0, 25, 25]) @ head.affine), tmp_path / f"{name}.nii")
    settings = {"atlas": tmp_path / "atlas.nii", "units": "suvr"}
    ratios = extract("pet", tmp_path / "suv.nii", **settings)
    np.testing.assert_allclose(ratios, study[1] / suv[head.atlas.array > 0].mean(), rtol=1e-4)
    in_mni = extract("pet", study[0] / "suv.nii", atlas=study[0] / "atlas.nii.gz", units="suvr", reference="cerebellum")
    np.testing.assert_allclose(extract("pet", tmp_path / "suv.nii", reference="cerebellum", **settings), in_mni, 0.02)


def test_a_mask_on_the_grid_of_the_scan_is_used_where_it_lies(study, tmp_path):
    inside = brain().atlas.array == 1
    nib.save(nib.Nifti1Image(inside.astype("u1"), ON_THE_TABLE @ brain().affine), mask := tmp_path / "mask.nii")
    suvr = extract("pet", study[0] / "whole", units="suvr", reference=mask)[0].numpy()
    assert suvr[inside].mean() == pytest.approx(1, abs=1e-4)


def test_the_reference_region_follows_the_person_s_t1_scan(tmp_path):
    head, maps = person(), tissues()
    nib.save(nib.Nifti1Image(head.t1(), head.affine), tmp_path / "t1.nii")
    nib.save(nib.Nifti1Image(head.pet(), ON_THE_TABLE @ head.affine), tmp_path / "pet.nii")
    cerebellum = head.of(maps.cerebellum & (maps.grey > 0.7)) > 0.5
    errors = []
    for anatomy in (tmp_path / "t1.nii", None):
        suvr = extract("pet", tmp_path / "pet.nii", units="suvr", reference="cerebellum", anatomy=anatomy)
        errors.append(abs(suvr[0].numpy()[cerebellum].mean() - 1))
    assert errors[0] < min(0.02, errors[1])
