import errno
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from tests.plugins.models.folds import visits_of
from tests.running import QUICK, config, infer, matrix_cohort, matrix_views, train

from neurobraid.contracts import Panels
from neurobraid.errors import exiting
from neurobraid.training.board import Board

STUDY = QUICK | matrix_views("a", "b") | {"baselines": ["network"]}

KILLER = """
import os, pathlib, signal, sys
from monai.bundle import run
import neurobraid.study.study, neurobraid.report.study, torch._dynamo
replace, settings, folder = pathlib.Path.replace, eval(sys.argv[1]), sys.argv[2]

def attempt(fatal_write):
    def counted(draft, target):
        nonlocal fatal_write
        if str(target).startswith(folder) and (fatal_write := fatal_write - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(draft, target)
    pathlib.Path.replace = counted
    run(**settings, output_dir=folder)
    os._exit(0)

for fatal_write in eval(sys.argv[3]):
    if (child := os.fork()) == 0:
        attempt(fatal_write)
    print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return matrix_cohort(tmp_path_factory.mktemp("cohort"), people=16)


@pytest.fixture(scope="module")
def unbroken(cohort, tmp_path_factory):
    return train(cohort, tmp_path_factory.mktemp("unbroken"), **STUDY)


def same_results(first, second):
    names = ("predictions.csv", "splits.csv", "metrics.json", "bundle/models/model.pt")
    return all((first / name).read_bytes() == (second / name).read_bytes() for name in names)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks to save import time")
def test_a_run_that_is_killed_again_and_again_ends_with_the_unbroken_results(cohort, unbroken, tmp_path):
    settings, kills = {"config_file": config(), "cohort": str(cohort), **STUDY}, [1, 2, 4, 6, 6, 8, 6]
    command = [sys.executable, "-c", KILLER, repr(settings), str(tmp_path), repr(kills)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.count("status -9") == len(kills)
    assert same_results(train(cohort, tmp_path, **STUDY), unbroken)
    assert not list(tmp_path.rglob(".partial*"))
    assert len(list((tmp_path / "tensorboard").rglob("events*"))) == len(
        list((unbroken / "tensorboard").rglob("events*"))
    )


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyboardInterrupt(), "interrupted: finished work is kept"),
        (OSError(errno.ENOSPC, "full"), "error: the disk is full"),
    ],
)
def test_an_interruption_gives_one_line_and_finished_folds_are_not_fitted_again(
    cohort, unbroken, tmp_path, monkeypatch, capsys, error, message
):
    original = Path.replace

    def failing(draft, target):
        if target.name == "metrics.json":
            raise error
        return original(draft, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=rf"\A{message}.*\Z"):
        patch.setattr(Path, "replace", failing)
        train(cohort, tmp_path, **STUDY)
    with pytest.raises(SystemExit, match="differs in seed"):
        train(cohort, tmp_path, **STUDY, seed=1)
    next((tmp_path / ".work").glob("*.pt")).write_bytes(b"damaged")
    capsys.readouterr()
    assert same_results(train(cohort, tmp_path, **STUDY), unbroken)
    assert capsys.readouterr().err.count("scored by mx_arm") <= 1


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_disk_that_fills_while_curves_are_written_gives_one_line(tmp_path):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SystemExit, match="the disk is full"), ExitStack() as stack, exiting():
        board = Board(tmp_path, {})
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, before)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
        board.finish(
            Panels(pictures={"noise": torch.rand(2, 64, 64)}), visits_of({"x": torch.ones(2, 1)}, [0, 1]), {}, 0
        )


def test_a_finished_run_is_never_replaced_unasked(tmp_path, capsys):
    cohort, quick = matrix_cohort(tmp_path / "in", people=16), STUDY | {"baselines": []}
    run = train(cohort, tmp_path / "out", **quick)
    before = (run / "predictions.csv").read_bytes()
    train(cohort, run, **quick)
    assert "finished already" in capsys.readouterr().err
    with pytest.raises(SystemExit, match=r"differs in seed.*--overwrite true"):
        train(cohort, run, **quick, seed=1)
    with pytest.raises(SystemExit, match="--overwrite true"):
        infer(run / "bundle", cohort, run)
    with pytest.raises(SystemExit, match="which this run reads"):
        infer(run / "bundle", cohort, run, overwrite=True)
    np.save(tmp_path / "in" / "a0.npy", 2 * np.load(tmp_path / "in" / "a0.npy"))
    with pytest.raises(SystemExit, match="differs in the scans or features"):
        train(cohort, run, **quick)
    assert (run / "predictions.csv").read_bytes() == before
    train(cohort, run, **quick, cross_validate=False, overwrite="true")
    assert [path.name for path in (run / "tensorboard").iterdir()] == ["final"]
    assert not (run / "predictions.csv").exists()


def test_two_runs_cannot_write_to_one_folder(cohort, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(SystemExit, match="another run is writing"):
        train(cohort, tmp_path, **STUDY)
