"""Overrides and study files, through MONAI's own command-line parser."""

import inspect
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from fire import Fire
from monai.bundle import ConfigParser, ConfigWorkflow, run
from tests.running import config, matrix_cohort

import neurobraid
from neurobraid.study.config import StudyConfig

SUBJECTS = ["007", "7", "010", "8", "1E3", "sub-01", *map(str, range(100, 112))]
STUDY = """
cohort: in/cohort.csv
views: {a: {modality: matrix}}
cross_validate: false
baselines: []
model::use_network: false
"""


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Runs a command line over a study file, and returns the settings that the run recorded."""
    path = matrix_cohort(tmp_path / "in", people=18, subject=SUBJECTS, grade=["#1", "%2"] * 9)
    table = pd.read_csv(path, dtype=str)
    table.assign(**{"scan #": table.a, "a::b": table.b, "mmse-score": np.arange(18)}).to_csv(path, index=False)
    monkeypatch.chdir(tmp_path)

    def command(line="", study="", output="out"):
        (tmp_path / "study.yaml").write_text(STUDY + study)
        words = ["--config_file", str([config(), "study.yaml"]), "--output_dir", output, *shlex.split(line)]
        monkeypatch.setattr("sys.argv", ["run", *words])
        Fire(run)
        return json.loads((tmp_path / output / "run.json").read_text())["identity"]

    return command


@pytest.mark.parametrize("output", ["2024_01#a", "runs/try #1"])
def test_results_go_to_the_folder_that_was_typed(settings, tmp_path, output):
    settings(study="root: x\ncache_dir: '@root'", output=output)
    assert (tmp_path / output / "bundle").is_dir()
    assert list((tmp_path / "x").rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("line", "study", "excluded"),
    [
        ("--exclude 007", "", ["007"]),
        ("--exclude '[010, sub-01]'", "", ["010", "sub-01"]),
        ("--exclude [1E3]", "", ["1E3"]),
        ("", "exclude: [007, 010]", ["007", "010"]),
        ("--exclude null", "exclude: [007]", []),
    ],
)
def test_the_subjects_that_were_typed_are_the_ones_excluded(settings, line, study, excluded):
    assert settings(line, study)["exclude"] == excluded


def test_mappings_lists_and_null_need_no_python_quoting(settings):
    found = settings(
        "--views '{rs-fc: {modality: matrix, column: b}}' --covariates [mmse-score] --site null", "site: grade"
    )
    assert found["views"] == {"rs-fc": {"modality": "matrix", "column": "b"}}
    assert (found["covariates"], found["site"]) == (["mmse-score"], None)


def test_names_keep_their_hashes_and_colons(settings):
    study = "views::a::column: 'scan #'\nviews::b: {modality: matrix, column: 'a::b'}\nlabel: grade\npositive: '#1'"
    found = settings("--main_view a", study)
    assert [view["column"] for view in found["views"].values()] == ["scan #", "a::b"]
    assert found["positive"] == "#1"


def test_a_space_keeps_a_leading_percent_sign_from_monai(settings, tmp_path):
    settings("--label grade --positive ' %2'")
    assert json.loads((tmp_path / "out/bundle/models/manifest.json").read_text())["classes"] == ["#1", "%2"]


def test_monai_still_has_what_the_guard_relies_on():
    assert {"config_file", "override"} <= set(inspect.signature(run).parameters)
    workflow = ConfigWorkflow(config())
    assert (workflow.config_root_path.name, workflow.parser["seed"]) == ("configs", 0)


@pytest.mark.parametrize("bundle", ["mx_arm", "cross_view_gat"])
def test_a_config_wires_every_key_to_the_study(bundle):
    parser = ConfigParser()
    parser.read_config(config(bundle))
    parser.update({"cohort": "a.csv", "study::seed": 7})
    assert set(StudyConfig.model_fields) - set(parser["study"]) == {"tracking_uri", "experiment_name", "run_name"}
    assert parser.get_parsed_content("study").config == neurobraid.Study("a.csv", model={"name": bundle}, seed=7).config


def test_an_argument_of_the_study_can_be_overridden_and_a_mistyped_one_is_refused(settings):
    assert settings("--study::seed 5")["seed"] == 5
    with pytest.raises(SystemExit, match='unknown key "sede"'):
        settings("--study::sede 5")


def test_a_config_that_was_copied_before_the_wiring_was_shown_still_runs(tmp_path):
    (tmp_path / "train.yaml").write_text(
        "cohort: null\nmodel: {name: mx_arm, use_network: false}\nviews: {a: {modality: matrix}}\natlas: schaefer400\n"
        "cross_validate: false\nrun:\n  - _target_: neurobraid.workflows.train\n"
    )
    run(
        config_file=str(tmp_path / "train.yaml"),
        cohort=str(matrix_cohort(tmp_path / "in")),
        output_dir=str(tmp_path / "out"),
    )
    assert neurobraid.load(tmp_path / "out").bundle.manifest.people == 40
