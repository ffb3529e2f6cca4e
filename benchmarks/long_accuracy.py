"""The default recipes on the public cohorts and on simulations. It takes about a quarter of an hour, so run it by name.

The runs stay in ``runs/accuracy``.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from tests.plugins.models import scenarios
from tests.plugins.models.folds import auc_on_new_people, visits_of
from tests.running import config, matrix_views

from benchmarks.cohorts import bundle_command, public_data, timed

RUNS, SEEDS = Path("runs/accuracy"), range(100, 110)


def study(title: str, cohort: str, bundle: str = "mx_arm", **settings: object) -> None:
    folder, output = public_data() / cohort, RUNS / title.replace(" ", "_")
    settings |= {"cohort": folder / "cohort.csv", "output_dir": output, "overwrite": True}
    seconds, peak = timed(bundle_command([config(bundle), folder / "study.yaml"], **settings))
    models = json.loads((output / "metrics.json").read_text())["models"]
    rows = ", ".join(f"{name} {row['mean_fold_auc']:.3f}" for name, row in models.items())
    folds = " ".join(f"{fold['auc']:.3f}" for fold in next(iter(models.values()))["folds"][:5])
    print(f"| {title} | {rows} | {seconds:.0f} s, {peak:.0f} MB | Folds: {folds} |", flush=True)


def simulated(title: str, scores: list[float]) -> None:
    print(f"| {title} | {np.mean(scores):.3f} ({min(scores):.3f}-{max(scores):.3f}) | | |", flush=True)


def shuffled(times: int = 40) -> list[float]:
    """With 18 controls one shuffle says little, so this is the AUC on a held-out third, many times."""
    folder, random = public_data() / "ms", np.random.default_rng(0)
    table = pd.read_csv(folder / "cohort.csv")
    views = {
        view: np.stack([np.loadtxt(folder / x, delimiter=",") for x in table[view]]) for view in ("fa", "rs", "gm")
    }
    labels = np.r_[np.arange(96) >= 12, np.arange(47) >= 6]
    orders = (random.permutation(len(table)) for _ in range(times))
    cohorts = (visits_of({view: values[order] for view, values in views.items()}, labels) for order in orders)
    return [auc_on_new_people("mx_arm", visits, 96, epochs=3) for visits in cohorts]


for views in (("main",), ("main", "second")):
    found = [auc_on_new_people("mx_arm", scenarios.faint_main_view(seed).only(views), 100) for seed in SEEDS]
    simulated(f"a faint main view, trained on {' and '.join(views)}", found)
for plugin in ("mx_arm", "linear"):
    simulated(f"interaction, {plugin}", [auc_on_new_people(plugin, scenarios.interaction(seed), 300) for seed in SEEDS])
for views in (("image",), ("table",), ("image", "table")):
    halves = (scenarios.half_in_each(seed).only(views) for seed in SEEDS[:3])
    simulated(
        f"half the signal in each view, {' and '.join(views)}",
        [auc_on_new_people("cross_view_gat", x, 200) for x in halves],
    )
study("breast", "breast", "cross_view_gat")
for main in ("fa", "rs"):
    study(f"ms {main} from three views", "ms", main_view=main, repeats=3, baselines="linear,svm")
    study(f"ms {main} alone", "ms", **matrix_views(main), repeats=3, baselines=[])
simulated("shuffled labels on the multiple sclerosis cohort", shuffled())
study("abide", "abide")
