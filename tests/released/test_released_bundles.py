"""Bundles that earlier releases wrote, trained on simulated data. Their files must never change."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from monai.bundle import load
from tests.cohorts import MATRIX, connectomes
from tests.running import infer

import neurobraid

RELEASED = sorted(Path(__file__).parent.glob("format*/*"))


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format1/mx_arm", tmp_path / "copy")


def edit(copy, change):
    manifest = json.loads((path := copy / "bundle/models/manifest.json").read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def refusal(copy):
    with pytest.raises(SystemExit) as stop:
        infer(copy / "bundle", copy / "new.csv", copy / "out")
    return str(stop.value)


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_released_bundle_gives_the_predictions_that_it_gave(folder, tmp_path):
    infer(folder / "bundle", folder / "new.csv", tmp_path)
    found, expected = pd.read_csv(tmp_path / "predictions.csv"), pd.read_csv(folder / "expected.csv")
    pd.testing.assert_frame_equal(found[list(expected)], expected, rtol=2e-3, atol=0)


def test_a_bundle_from_a_newer_release_says_so(copy):
    edit(copy, lambda manifest: manifest.update(format_version=99, shapes="anything"))
    assert "written by a newer neurobraid, in format 99" in refusal(copy)


def test_a_missing_plugin_is_named_with_what_to_install(copy):
    edit(copy, lambda manifest: manifest["requires"][1].update(name="qsm", distribution="acme-qsm", release="2.1"))
    assert 'the modality "qsm", which is not installed. Install acme-qsm==2.1' in refusal(copy)


@pytest.mark.parametrize("name", ["model.pt", "manifest.json"])
def test_a_damaged_file_is_named(copy, name):
    path = copy / "bundle/models" / name
    path.write_bytes(path.read_bytes()[:-40])
    assert f"{name} is" in refusal(copy)


def test_a_bundle_whose_reader_has_been_corrected_says_so(copy, monkeypatch, capsys):
    infer(copy / "bundle", copy / "new.csv", copy / "before")
    assert "corrected" not in capsys.readouterr().err
    monkeypatch.setattr("neurobraid_plugins.modalities.matrix.Matrix.version", 99)
    infer(copy / "bundle", copy / "new.csv", copy / "after")
    for text in (capsys.readouterr().err, (copy / "after/report.html").read_text()):
        assert "corrected or changed since" in text


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_released_bundle_can_be_saved_in_todays_format_and_loaded_by_monai(folder, tmp_path):
    neurobraid.load(folder / "bundle").save(tmp_path / "bundle")
    expected = pd.read_csv(folder / "expected.csv")
    expected = expected.filter(regex="^p_" if expected.columns[-1].startswith("p_") else "^predicted$").to_numpy()
    for place in (folder, tmp_path):
        module = load("bundle", bundle_dir=place, workflow_type="inference", device="cpu")
        assert module(module.extract(folder / "new.csv")).detach().numpy() == pytest.approx(expected, rel=2e-3)


def test_a_new_study_can_start_from_a_format_1_bundle(copy):
    model = {"name": "mx_arm", "linear_path": False, "learning_rate": 1e-9}
    study = neurobraid.Study(connectomes(regions=12), views=MATRIX, model=model, init_from=copy / "bundle", epochs=1)
    before, after = (dict(each.network.named_parameters()) for each in (neurobraid.load(copy), study.fit()))
    (name,) = (name for name in before if name.endswith("project.weight"))
    assert after[name].detach().numpy() == pytest.approx(before[name].detach().numpy(), abs=1e-6)
