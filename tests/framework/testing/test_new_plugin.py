import os
import runpy
import shutil

import pandas as pd
import pytest
import yaml
from tests.framework.testing.commands import ROOT, bundle, neurobraid, pip_install, python

from neurobraid.host import installed
from neurobraid.testing import example_cohort

NAMES = {"modality": "R2-star", "connectome": "quantile_gap", "model": "class", "loss": "off"}
"""Among them are a word of Python, and one that YAML reads as false."""


def scores(folder):
    return pd.read_csv(f"{folder}/predictions.csv")


def test_plugins_of_all_four_kinds_install_pass_their_tests_and_work_in_one_run(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind, name in NAMES.items():
        assert neurobraid("new-plugin", name, kind, "--kind", kind) == 0
    shutil.copytree(ROOT / "plugins/neurobraid-fa", "fa")
    packages = [tmp_path / folder for folder in (*NAMES, "fa")]
    pip_install(site, *packages)
    environment = os.environ | {"PYTHONPATH": str(site)}
    assert "10 passed" in python("-m", "pytest", *(package / "tests" for package in packages), env=environment)

    studies = {kind: yaml.safe_load((tmp_path / kind / "study.yaml").read_text()) for kind in NAMES}
    study = studies["modality"] | {"model": studies["model"]["model"], "losses": studies["loss"]["losses"]}
    study["views"]["R2-star"]["connectome"] = studies["connectome"]["views"]["map"]["connectome"]
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study | {"folds": 2, "baselines": []}))
    runpy.run_path("modality/example.py", run_name="__main__")
    assert neurobraid("init", "mx_arm", "mx_arm") == 0
    python(
        *("-m", "monai.bundle", "run", "--config_file", "['mx_arm/configs/train.yaml','study.yaml']", "--workers", 2),
        *("--cohort", "modality/example/cohort.csv", "--atlas", "modality/example/atlas.nii.gz", "--output_dir", "a"),
        env=environment,
    )
    assert set(scores("a").model) == {"class"}
    assert (scores("a").predicted == scores("a").label).mean() > 0.8

    scoring = "run", "--config_file", "a/bundle/configs/inference.json", "--cohort", "modality/example/new.csv"
    bundle(*scoring, "--output_dir", "new")
    assert list(scores("new").predicted) == ["control", "patient"]

    shutil.rmtree(next(site.glob("neurobraid_quantile_gap-*.dist-info")))
    installed.cache_clear()
    with pytest.raises(SystemExit, match=r"[Ii]nstall .?neurobraid-quantile-gap"):
        bundle(*scoring, "--output_dir", "without")


@pytest.mark.parametrize("model", ["mx_arm", "cross_view_gat"])
def test_the_example_plugin_is_found_trained_on_and_scored(install, tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    install("neurobraid-fa", (ROOT / "plugins/neurobraid-fa/src/neurobraid_fa/__init__.py").read_text())
    example = example_cohort("example", "fa")
    pd.read_csv(example.table)[["subject", "label", "age"]].to_csv("sheet.csv", index=False)
    assert neurobraid("cohort", "example/scans", "--table", "sheet.csv", "-o", "cohort.csv") == 0
    views = {"fa": {"modality": "fa", "register": False}}
    if model == "cross_view_gat":
        views["clinical"] = {"modality": "tabular", "columns": ["age"]}
    study = {"positive": "patient", "views": views, "atlas": str(example.atlas), "folds": 2, "baselines": []}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study | {"epochs": 3, "cohort": "cohort.csv"}))
    bundle(
        "run", "--config_file", str([f"{ROOT}/bundles/{model}/configs/train.yaml", "study.yaml"]), "--output_dir", "a"
    )
    assert "Mean FA" in (tmp_path / "a/qc.html").read_text()
    bundle("run", "--config_file", "a/bundle/configs/inference.json", "--cohort", example.new, "--output_dir", "new")
    assert list(scores("new").predicted) == ["control", "patient"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../x", "cannot name a plugin"),
        ("2d", "cannot name a plugin"),
        ("plugins", "reserved"),
        ("covariates", "reserved"),
        ("pet", 'neurobraid already offers a modality called "pet"'),
    ],
)
def test_an_unusable_name_is_refused_before_anything_is_written(tmp_path, name, message):
    assert message in neurobraid("new-plugin", name, tmp_path / "new")
    assert not any(tmp_path.iterdir())


def test_a_package_that_would_replace_one_of_another_kind_is_refused(install, tmp_path):
    install("neurobraid-fa", (ROOT / "plugins/neurobraid-fa/src/neurobraid_fa/__init__.py").read_text())
    assert "would replace neurobraid-fa" in neurobraid("new-plugin", "fa", tmp_path / "loss", "--kind", "loss")
    assert neurobraid("new-plugin", "fa", tmp_path / "anew") == 0


def test_a_folder_with_work_in_it_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "not an empty folder" in neurobraid("new-plugin", "qsm", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"
