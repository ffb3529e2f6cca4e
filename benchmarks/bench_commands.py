"""Whole processes, as users start them, against ``python -c "import monai"``; and extraction from a warm cache."""

import statistics
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from tests.running import matrix_cohort, matrix_views, train

from benchmarks.cohorts import bundle_command, timed
from benchmarks.measuring import compare
from neurobraid.cohort.table import Cohort
from neurobraid.data.loading import load_dataset
from neurobraid.data.view_settings import make_view
from neurobraid.data.workers import Workers
from neurobraid.errors import Problems
from neurobraid.imaging.atlas import Atlas
from neurobraid.simulation.cohort import simulate_cohort
from neurobraid.simulation.dat import simulate_dat_cohort
from neurobraid.tables import read_table

PROGRAM = str(Path(sys.executable).with_name("neurobraid"))


def processes(folder: Path) -> None:
    cohort = matrix_cohort(folder / "in", regions=400)
    run = train(cohort, folder / "run", **matrix_views("a", "b"), cross_validate=False, epochs=1)
    pd.read_csv(cohort)[["subject", "a"]][:1].to_csv(one := cohort.with_name("one.csv"), index=False)
    scoring = bundle_command([run / "bundle/configs/inference.json"], cohort=one, output_dir=folder / "new")
    commands = {
        "": [sys.executable, "-c", "import monai"],
        "Score one patient, 400 regions": [*scoring, "--cache_dir", str(folder / "cache")],
        "`neurobraid plugins`": [PROGRAM, "plugins"],
        "`neurobraid --help`": [PROGRAM, "--help"],
    }
    rounds = [{title: timed(command) for title, command in commands.items()} for _ in range(5)]
    base = statistics.median(each[""][0] for each in rounds)
    for title in list(commands)[1:]:
        seconds = sorted(each[title][0] for each in rounds)
        ours = f"{seconds[2]:.2f} s ({seconds[0]:.2f}-{seconds[-1]:.2f}), {rounds[0][title][1]:.0f} MB"
        print(f"| {title} | {ours} | {base:.2f} s | {seconds[2] / base:.2f} times as long |")


def caching(title: str, table: Path, specs: dict[str, dict[str, str]], atlas: Atlas | None) -> None:
    views = [make_view(name, spec, atlas) for name, spec in specs.items()]

    def reading(cache: Callable[[], str]) -> Callable[[], dict]:
        def work() -> dict:
            cohort = Cohort(read_table(table), "subject", [], Problems())
            return load_dataset(cohort, views, table.parent / cache(), Workers(1), table.parent)[0].inputs

        return work

    (warm := reading(lambda: "warm"))()
    compare(f"Warm cache against cold, {title}", warm, reading(lambda: uuid.uuid4().hex), torch.testing.assert_close, 3)


with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    processes(root)
    builders = {"pet": "kl", "bold": "pearson", "asl": "kl"}
    caching(
        "the demo's small PET, BOLD and ASL scans",
        simulate_cohort(root / "scans", people=20),
        {view: {"modality": view, "connectome": builder} for view, builder in builders.items()},
        Atlas(str(root / "scans" / "atlas.nii.gz")),
    )
    caching("SPECT from DICOM", simulate_dat_cohort(root / "dat", people=6), {"spect": {"modality": "spect"}}, None)
