"""Runs the commands that the manual shows, and keeps its reference in step with the code."""

import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest
from distributed import LocalCluster
from tests.cohorts import connectomes
from tests.framework.testing.commands import ROOT, bundle, neurobraid
from tests.running import fold_aucs, free_port

from neurobraid import limits
from neurobraid.simulation.brain import AFFECTED
from neurobraid.study.config import StudyConfig

BLOCK = re.compile(r"(?:Write `([^`]+)`:\s+)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def served_tags(arguments):
    """What a real TensorBoard server, on the loopback address, offers of the study's first fold."""
    port, opener, run = free_port(), build_opener(ProxyHandler({})), "a/tensorboard/fold0"
    command = [sys.executable, "-m", "tensorboard.main", *arguments, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen([*command, "--load_fast=false"], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(120):
                try:
                    urls = (f"http://127.0.0.1:{port}/data/plugin/{tab}/tags" for tab in ("scalars", "images"))
                    return {tag for url in urls for tag in json.load(opener.open(url))[run]}
                except (OSError, KeyError):
                    time.sleep(0.5)
            pytest.fail("TensorBoard did not serve the run")
        finally:
            server.kill()


def follow(page):
    names = {}
    for file, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if file:
            Path(file).write_text(text)
        if language == "python" and "SLURMCluster" not in text:
            exec(text, names)
        for line in text.splitlines() if language == "sh" else ():
            match shlex.split(line):
                case ["neurobraid", *arguments, "--scheduler", _]:
                    with LocalCluster(
                        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address=None
                    ) as cluster:
                        assert neurobraid(*arguments, "--scheduler", cluster.scheduler_address) == 0
                case ["neurobraid", *arguments]:
                    assert neurobraid(*arguments) == 0
                case ["python", "-m", "monai.bundle", *arguments]:
                    bundle(*arguments)
                case ["torchrun", "--standalone", *arguments]:
                    loopback = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
                    subprocess.run(
                        [sys.executable, "-m", "torch.distributed.run", *loopback, *arguments], check=True, timeout=300
                    )
                case ["tensorboard", *arguments]:
                    assert {"loss/alignment", "validation/auc", "Expert weights/decoder"} <= served_tags(arguments)
                case _:
                    pytest.fail(f"{page} has a command that is not tested: {line}")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("manual"))
        if sys.platform == "linux":
            patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        follow("first-run.md")
        patch.setattr("neurobraid.report.gallery.Gallery.figure", lambda *_: "")  # The first run has drawn each kind.
        for page in ("monai.md", "studies.md", "cluster.md"):
            follow(page)
    return folder / "runs"


def test_the_demo_finds_the_planted_effects(runs):
    assert all(fold_aucs(runs / "demo" / name)[name] > 0.65 for name in ("mx_arm", "cross_view_gat"))
    assert set(pd.read_csv(runs / "demo/mx_arm/explanations/regions.csv").name[:2]) <= set(AFFECTED)


def test_the_first_run_scores_new_patients_and_the_cluster_runs_agree(runs):
    assert len(pd.read_csv(runs / "new/predictions.csv")) == 2
    assert fold_aucs(runs / "ranks")["linear_path"] == pytest.approx(fold_aucs(runs / "a")["linear_path"])
    assert fold_aucs(runs / "dask")["linear_path"] == pytest.approx(fold_aucs(runs / "a")["linear_path"])


def test_the_python_page_runs_on_a_simulated_download(tmp_path, monkeypatch, capsys):
    table = connectomes(50)
    people = {"SUB_ID": table.subject, "DX_GROUP": 2 - table.label, "SITE_ID": "one", "AGE_AT_SCAN": 20}
    download = SimpleNamespace(phenotypic=pd.DataFrame(people), rois_cc200=list(table.bold))
    monkeypatch.setattr("nilearn.datasets.fetch_abide_pcp", lambda **_: download)
    monkeypatch.chdir(tmp_path)
    follow("python.md")
    assert fold_aucs(tmp_path / "runs/abide")["mx_arm"] > 0.9
    assert "p_autism" in capsys.readouterr().out


def test_init_never_writes_into_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "not an empty folder" in neurobraid("init", "mx_arm", tmp_path)
    assert 'Did you mean "mx_arm"?' in neurobraid("init", "mxarm", tmp_path / "new")


def test_the_reference_lists_every_config_key_and_no_other():
    tables = (ROOT / "docs/config.md").read_text().split("## A view")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(StudyConfig.model_fields)


def test_the_stated_limits_are_the_real_ones():
    page = (ROOT / "docs/limits.md").read_text()
    for name in ("VOXELS", "PIXELS", "VOLUMES", "REGIONS", "ROWS", "COLUMNS", "CELLS", "CLASSES"):
        assert f" {getattr(limits, name):,}" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_commands_go_from_a_folder_and_a_sheet_to_new_scores(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    table = connectomes(24).assign(subject=[f"sub-{number:02}" for number in range(24)])
    for subject, series in zip(table.subject, table.bold, strict=True):
        (folder := Path("scans", subject, "func")).mkdir(parents=True)
        name = f"{subject}_task-rest_seg-Small_stat-mean_timeseries.tsv"
        pd.DataFrame(series, columns=[f"region{n}" for n in range(8)]).to_csv(folder / name, sep="\t", index=False)
    table[["subject"]].assign(label=table.label.map({0: "CN", 1: "AD"})).to_excel("patients.xlsx", index=False)
    pd.DataFrame({"subject": ["new"], "bold": [folder / name]}).to_csv("new.csv", index=False)
    lines = re.findall(r"^neurobraid (\w+ \S+ .*-o .*)$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(lines) == 3
    for line in lines:
        quick = ["--epochs", 1, "--folds", 2] if line.startswith("train") else []
        assert neurobraid(*shlex.split(line), *quick) == 0
    assert list(pd.read_csv("runs/new/predictions.csv").predicted) == ["AD"]
