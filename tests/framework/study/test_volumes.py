"""Studies whose views stay volumes, from the study file to a new patient's page."""

import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from tests.cohorts import features
from tests.framework.imaging.heads import SHAPE, person
from tests.framework.testing.commands import ROOT
from tests.framework.testing.commands import neurobraid as command

from neurobraid import InputError, Study
from neurobraid.imaging.sampling import grid_points
from neurobraid.simulation.brain import NAMES, brain

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(autouse=True)
def atlas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    brain().atlas.write(tmp_path / "atlas_space-MNI152NLin6Asym.nii.gz")
    return tmp_path / "atlas_space-MNI152NLin6Asym.nii.gz"


def test_the_manuals_densenet_trains_and_its_moved_bundle_scores_a_raw_scan(atlas, capsys):
    [study] = [text for text in (ROOT / "docs/t1.md").read_text().split("```") if "_target_: DenseNet121" in text]
    study = study.removeprefix("yaml\n")
    assert len(study.splitlines()) <= 15
    Path("study.yaml").write_text(study)
    ages = [20, 35, 50, 65, 72, 80]
    for age in ages:
        head = person().image(120, 300 + age, 500, 550) + np.random.default_rng(age).uniform(0, 20, SHAPE)
        nib.save(nib.Nifti1Image(head.astype("f4"), person().affine), f"{age}.nii")
    table = pd.DataFrame({"subject": list("abcdef"), "age": ages, "t1": [f"{age}.nii" for age in ages]})
    table[:5].to_csv("cohort.csv", index=False)
    table[5:].drop(columns="age").to_csv("new.csv", index=False)
    quick = ["--epochs", 1, "--cross_validate", "false", "--baselines", "[]", "--views::t1::deformable", "false"]
    assert command("train", "study.yaml", "-o", "run", "--atlas", atlas, "--workers", 0, *quick) == 0

    shutil.move("run/bundle", "moved")
    atlas.unlink()
    assert command("predict", "moved", "new.csv", "-o", "new") == 0
    assert "Scored 1 visit," in capsys.readouterr().err
    assert 20 < pd.read_csv("new/predictions.csv").predicted.item() < 65
    page = Path("new/report.html").read_text(encoding="utf-8")
    assert any(name in page for name in NAMES)


def test_the_methods_call_the_default_loss_what_it_is_for_a_number():
    table, views = features(12)
    model = {"name": "custom", "network": {"_target_": "torch.nn.Linear", "_mode_": "callable"}}
    keys = {"task": "regression", "label": "age", "baselines": [], "folds": 2, "epochs": 1}
    Study(table.assign(age=range(20, 32)), views=views, model=model, **keys).run("run")
    assert "It minimised the squared error" in Path("run/methods.txt").read_text(encoding="utf-8")


def test_the_report_names_each_views_own_atlas_and_a_peak_that_lies_in_no_region(atlas):
    random, ages = np.random.default_rng(0), np.linspace(20, 80, 12)
    ventricle = np.linalg.norm(grid_points(brain().grey.shape, brain().affine) - [-22, -20, 28], axis=-1) < 8
    scans = [brain().uptake(random) + ventricle * age / 8 for age in ages]
    table = pd.DataFrame({"subject": list("abcdefghijkl"), "age": ages})
    table["pet"] = [nib.Nifti1Image(scan.astype("f4"), brain().affine) for scan in scans]
    pet = {"modality": "pet", "column": "pet", "register": False, "atlas": str(atlas)}
    augment = {"_target_": "RandGaussianNoise"}
    views = {"means": pet, "volume": pet | {"voxel_mm": 8, "augment": augment}}
    Study(table, task="regression", label="age", views=views, model="linear", baselines=[], folds=2).run("run")
    methods = Path("run/methods.txt").read_text(encoding="utf-8")
    assert "an atlas that we supplied" in methods and "Schaefer" not in methods
    assert "RandGaussianNoise" in methods
    assert re.search(r"largest effect, at MNI \D[12]\d, \D[12]\d, [23]\d", Path("run/report.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"anatomy": "t1"}, 'may be empty where there is no T1 scan: .* no column "t1"'),
        ({"atlas": "cerbra"}, 'the atlas "cerbra" is neither'),
    ],
)
def test_a_faulty_volume_view_is_refused_before_any_scan_is_read(settings, message):
    table = pd.DataFrame({"subject": list("abcdefgh"), "label": [0, 1] * 4, "pet": "absent.nii"})
    with pytest.raises(InputError, match=message):
        Study(table, views={"pet": {"modality": "pet", "voxel_mm": 8, **settings}}, model="linear").run()
