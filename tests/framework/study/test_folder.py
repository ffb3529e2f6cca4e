"""A run removes only the files that a run recorded as its own."""

import json

import pandas as pd
import pytest
from tests.cohorts import MATRIX, RIDGE, connectomes, saved

from neurobraid import InputError, Study

MINE = ["figures/mine.svg", "bundle/notes.txt", "tensorboard/fold0/notes.txt", "explanations/a/b.csv", ".work/mine.pt"]


def test_a_rerun_keeps_the_users_files_and_removes_its_own(tmp_path):
    Study(connectomes(), views=MATRIX, **RIDGE).run(tmp_path)
    for name in MINE:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    Study(connectomes(), views=MATRIX, **RIDGE, cross_validate=False, overwrite=True).run(tmp_path)
    assert [(tmp_path / name).read_text() for name in MINE] == ["mine"] * len(MINE)
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.svg"]
    assert not (tmp_path / "predictions.csv").exists()


def test_results_beside_the_inputs_spare_them_and_a_file_in_the_way_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = saved(connectomes(), tmp_path / "bundle")
    (tmp_path / "qc.html").write_text("mine")
    before = {path: path.read_bytes() for path in (tmp_path / "bundle").iterdir()}
    for seed in (0, 1):
        Study(cohort, views=MATRIX, **RIDGE, cross_validate=False, overwrite=True, seed=seed).run(".")
    assert {path: path.read_bytes() for path in before} == before
    assert (tmp_path / "qc.kept1.html").read_text() == "mine"
    pd.read_csv(cohort).to_csv("predictions.csv", index=False)
    with pytest.raises(InputError, match="which this run reads"):
        Study("predictions.csv", dataset_dir="bundle", views=MATRIX, **RIDGE, overwrite=True).run(".")


def test_a_format_1_folder_gives_way_to_a_new_run_without_losing_other_files(tmp_path):
    outputs = ["predictions.csv", "figures", "bundle"]
    (tmp_path / "run.json").write_text(json.dumps({"identity": {"seed": 0}, "outputs": outputs}))
    for name in ("predictions.csv", "figures/mine.svg", "bundle/models/model.pt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("old")
    Study(connectomes(), views=MATRIX, **RIDGE, cross_validate=False, overwrite=True).run(tmp_path)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes() == b"old"} == {"mine.svg"}


def test_a_file_where_a_folder_belongs_is_kept(tmp_path):
    (tmp_path / "bundle").write_text("mine")
    study = Study(connectomes(), views=MATRIX, **RIDGE, cross_validate=False)
    with pytest.raises(InputError, match="must be a folder"):
        study.run(tmp_path / "bundle")
    study.run(tmp_path)
    assert (tmp_path / "bundle.kept1").read_text() == "mine"
