"""A real Dask cluster and two real gloo ranks, all on the loopback address."""

import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from distributed import LocalCluster
from tests.running import QUICK, config, free_port, matrix_cohort, matrix_views, read, train

from neurobraid.data import workers
from neurobraid.errors import InputError

STUDY = QUICK | matrix_views("a", "b")
STUDY["model"] = {"name": "mx_arm", "linear_path": False, "dropout": 0, "batch_size": 7}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    path = matrix_cohort(tmp_path_factory.mktemp("cohort"), people=22)
    table = pd.read_csv(path)
    table.loc[::2, "b"] = None
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def single(cohort, tmp_path_factory):
    return train(cohort, tmp_path_factory.mktemp("single"), **STUDY)


def assert_same_predictions(first, second, tolerance):
    pd.testing.assert_frame_equal(*(read(path / "predictions.csv") for path in (first, second)), atol=tolerance)


def test_dask_gives_the_single_process_results_and_outlives_a_worker(cohort, single, tmp_path):
    def die_once(marker, number):
        if number == 2 and not marker.exists():
            marker.touch()
            os._exit(1)
        return number

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        run = train(cohort, tmp_path / "out", **STUDY, scheduler=address, cache_dir=str(tmp_path / "cache"))
        assert cluster.scheduler.n_tasks >= 3
        with (pool := workers.Workers(scheduler=address)).connected():
            assert list(pool.map(die_once, [(tmp_path / "died", number) for number in range(5)])) == list(range(5))
    assert (tmp_path / "died").exists()
    assert_same_predictions(run, single, 1e-5)


def test_an_unreachable_scheduler_gives_one_line(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.5)
    with socket.socket() as closed, pytest.raises(SystemExit, match="no Dask scheduler answered"):
        closed.bind(("127.0.0.1", 0))
        train(cohort, tmp_path, **STUDY, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_a_local_worker_that_dies_gives_one_line():
    with pytest.raises(InputError, match="a worker died"):
        list(workers.Workers(2).map(os._exit, [(1,), (1,)]))


RANKS = """
import sys, torch
from monai.bundle import run
from neurobraid.training.engine import FoldTrainer
step, kept = FoldTrainer.step, []

def recording(trainer, batch):
    output = step(trainer, batch)
    if not kept:
        kept.append([parameter.grad for parameter in trainer.network.parameters()])
        torch.save(kept[0], f"{sys.argv[2]}.gradients{__import__('os').environ.get('RANK', '')}")
    return output

FoldTrainer.step = recording
try:
    run(**eval(sys.argv[1]), output_dir=sys.argv[2])
finally:
    FoldTrainer.step = step
"""


def test_two_ranks_give_the_single_process_gradients_and_score_each_person_once(cohort, single, tmp_path, monkeypatch):
    (script := tmp_path / "ranks.py").write_text(RANKS)
    settings = repr({"config_file": config(), "cohort": str(cohort), **STUDY})
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else os.environ
    subprocess.run(
        [sys.executable, *launch, script, settings, tmp_path / "two"], check=True, env=environment, timeout=300
    )
    monkeypatch.setattr("sys.argv", ["ranks.py", settings, str(tmp_path / "one")])
    exec(RANKS, {})

    expected = torch.load(tmp_path / "one.gradients")
    assert np.median([float(gradient.abs().max()) for gradient in expected]) > 1e-4
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"two.gradients{rank}"), expected, atol=1e-5, rtol=1e-4)
    assert_same_predictions(tmp_path / "two", single, 1e-3)
