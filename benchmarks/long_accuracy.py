"""The default recipes on the public cohorts and on simulations. It takes about twenty minutes, so run it by name."""

import time
from typing import Any

import numpy as np
import pandas as pd
import yaml
from tests.plugins.models import scenarios
from tests.plugins.models.folds import auc_on_new_people, visits_of

import neurobraid
from benchmarks.cohorts import public_data

SEEDS = range(100, 110)
HEADLINES = ("auc", "mae", "c_index")


def study(title: str, cohort: str, **settings: Any) -> None:
    """Each row's mean over the folds, and the default's first five folds."""
    start = time.perf_counter()
    models = neurobraid.Study(public_data() / cohort / "cohort.csv", **settings).run().metrics["models"]
    folds = {name: row["folds"] for name, row in models.items()}
    first = next(iter(folds.values()))
    measure = next(name for name in HEADLINES if name in first[0])
    rows = ", ".join(f"{name} {np.mean([fold[measure] for fold in own]):.3f}" for name, own in folds.items())
    each = " ".join(f"{fold[measure]:.3f}" for fold in first[:5])
    print(f"| {title} | {rows} | {time.perf_counter() - start:.0f} s | Folds: {each} |", flush=True)


def matrices(*names: str) -> dict[str, Any]:
    return {name: {"modality": "matrix"} for name in names}


def table(cohort: str, pattern: str) -> dict[str, Any]:
    """A view of the columns that match."""
    header = pd.read_csv(public_data() / cohort / "cohort.csv", nrows=0)
    return {"modality": "tabular", "columns": list(header.filter(regex=pattern))}


def simulated(title: str, scores: list[float]) -> None:
    print(f"| {title} | {np.mean(scores):.3f} ({min(scores):.3f}-{max(scores):.3f}) | | |", flush=True)


def shuffled(times: int = 40) -> list[float]:
    """With 18 controls one shuffle says little, so this is the AUC on a held-out third, many times."""
    folder, random = public_data() / "ms", np.random.default_rng(0)
    paths = pd.read_csv(folder / "cohort.csv")
    views = {
        view: np.stack([np.loadtxt(folder / x, delimiter=",") for x in paths[view]]) for view in ("fa", "rs", "gm")
    }
    labels = np.r_[np.arange(96) >= 12, np.arange(47) >= 6]
    orders = (random.permutation(len(paths)) for _ in range(times))
    cohorts = (visits_of({view: values[order] for view, values in views.items()}, labels) for order in orders)
    return [auc_on_new_people("mx_arm", visits, 96, epochs=3) for visits in cohorts]


def simulations() -> None:
    for views in (("main",), ("main", "second")):
        cohorts = (scenarios.only(scenarios.faint_main_view(seed), *views) for seed in SEEDS)
        found = [auc_on_new_people("mx_arm", cohort, 100) for cohort in cohorts]
        simulated(f"a faint main view, trained on {' and '.join(views)}", found)
    for plugin in ("mx_arm", "linear"):
        found = [auc_on_new_people(plugin, scenarios.interaction(seed), 300) for seed in SEEDS]
        simulated(f"interaction, {plugin}", found)
    for views in (("image",), ("table",), ("image", "table")):
        cohorts = (scenarios.only(scenarios.half_in_each(seed), *views) for seed in SEEDS[:3])
        found = [auc_on_new_people("cross_view_gat", cohort, 200) for cohort in cohorts]
        simulated(f"half the signal in each view, {' and '.join(views)}", found)
    simulated("shuffled labels on the multiple sclerosis cohort", shuffled())


def classes() -> None:
    breast = yaml.safe_load((public_data() / "breast/study.yaml").read_text())
    study("breast", "breast", model="cross_view_gat", **breast)
    for main in ("fa", "rs"):
        study(f"ms from {main}", "ms", positive="ms", views=matrices("fa", "rs", "gm"), main_view=main, repeats=3)
    both = {"views": matrices("sc", "fc"), "main_view": ["sc", "fc"]}
    study("lausanne", "lausanne", positive="schizophrenia", repeats=10, **both)
    abide, bold = {"positive": "autism", "site": "site", "folds": "fold"}, {"bold": {"modality": "bold"}}
    study("abide", "abide", views=bold, **abide)
    views = bold | {"clinical": table("abide", "^(age|sex)$")}
    study("abide with age and sex", "abide", views=views, main_view=list(views), **abide)


def numbers_and_survival() -> None:
    age = {"task": "regression", "label": "age", "folds": "fold"}
    study("development, MAE", "development", views=matrices("fc"), **age)
    thickness = {"thickness": table("ixi_thickness", "thickness")}
    study("ixi_thickness, MAE", "ixi_thickness", model="cross_view_gat", views=thickness, **age)
    study("ixi_t1, MAE", "ixi_t1", model="cross_view_gat", views={"t1": {"modality": "t1", "voxel_mm": 4}}, **age)
    views = {name: table("upenn_gbm", f"^{name}_") for name in ("mri", "dti", "dsc", "shape")}
    views["clinical"] = table("upenn_gbm", "^(age|male|gross_total_resection|idh1_mutated|mgmt_methylated|kps)$")
    survival = {"task": "survival", "label": "time", "event": "event", "folds": "fold"}
    study("upenn_gbm, C", "upenn_gbm", model="cross_view_gat", views=views, **survival)


if __name__ == "__main__":
    simulations()
    classes()
    numbers_and_survival()
