import json
import subprocess
import sys

import pandas as pd
import pytest
from tests.cohorts import connectomes, saved
from tests.framework.testing.commands import neurobraid

STUDY = (
    "cohort: a#b/cohort.csv\nviews: {fc: {modality: matrix}}\nmodel: linear\ncross_validate: false\nexclude: [010]\n"
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(connectomes(24).assign(subject=[f"{number:03}" for number in range(24)]), tmp_path / "a#b")
    (tmp_path / "study.yaml").write_text(STUDY)
    return tmp_path


def identity(folder):
    return json.loads((folder / "run.json").read_text())["identity"]


def test_train_predict_and_adapt_take_names_as_typed(folder):
    assert neurobraid("train", "study.yaml", "-o", "2024_01", "--views::fc::column", "fc", "--seed=3") == 0
    assert (identity(folder / "2024_01")["exclude"], identity(folder / "2024_01")["seed"]) == (["010"], 3)
    assert neurobraid("train", "--exclude", '["007", 008]', "study.yaml", "-o", "2024_01", "--overwrite") == 0
    assert identity(folder / "2024_01")["exclude"] == ["007", "008"]
    assert neurobraid("predict", "2024_01", "a#b/cohort.csv", "-o", "new", "--exclude", "001") == 0
    assert len(pd.read_csv("new/predictions.csv")) == 23
    assert neurobraid("adapt", "2024_01", "a#b/cohort.csv", "-o", "local") == 0
    assert "adapted to one new site, on 24 people" in (folder / "local/docs/README.md").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_file_as_windows_saves_it(folder, encoding):
    (folder / "study.yaml").write_bytes(f"{STUDY}title: Genève\n".replace("\n", "\r\n").encode(encoding))
    assert neurobraid("train", "study.yaml", "-o", "out") == 0
    assert identity(folder / "out")["title"] == "Genève"


@pytest.mark.parametrize(
    ("more", "arguments", "message"),
    [
        ("", ["--epoch", "3"], 'unknown key "epoch". Did you mean "epochs"?'),
        ("", ["--modle::dropout", "0.1"], 'Did you mean "model"?'),
        ("", ["other.yaml"], "other.yaml: there is no such file"),
        ("folds: [1\n", [], "is not valid YAML"),
    ],
)
def test_a_slip_gives_one_line(folder, more, arguments, message):
    (folder / "study.yaml").write_text(STUDY + more)
    assert message in neurobraid("train", "study.yaml", "-o", "out", *arguments)


def test_the_command_starts_with_no_warning(folder):
    program = "from neurobraid.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "train", "study.yaml", "-o", "out"], capture_output=True, text=True, check=True
    )
    assert "Bundle:" in done.stderr
    assert "warn" not in done.stderr.lower()
