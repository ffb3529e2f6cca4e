"""Intervals against SciPy's vectorised bootstrap and lifelines, and the cost of all of a study's statistics."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from lifelines.utils import concordance_index
from scipy import stats
from tests.framework.results.simulated import CLASSES, TASKS, study

from benchmarks.measuring import compare, measure
from neurobraid.evaluation.resampling import RESAMPLES
from neurobraid.outcomes import OUTCOMES


def ours(task: str, frame: pd.DataFrame) -> list[float]:
    """The bootstrap interval of the pooled AUC or C."""
    predictions = OUTCOMES[task].evaluation(frame)
    found = predictions.measure(f"pooled_{predictions.main}")
    return [found["low"], found["high"]]


def scipy_auc(frame: pd.DataFrame) -> list[float]:
    def auc(controls: np.ndarray, patients: np.ndarray, axis: int) -> np.ndarray:
        m, n = patients.shape[axis], controls.shape[axis]
        ranks = stats.rankdata(np.concatenate([patients, controls], axis=axis), axis=axis)
        return (ranks[..., :m].sum(axis=axis) - m * (m + 1) / 2) / (m * n)

    sides = [frame.loc[frame["label"] == name, "p_disease"].to_numpy() for name in CLASSES]
    return list(stats.bootstrap(sides, auc, n_resamples=RESAMPLES, method="percentile", rng=0).confidence_interval)


def lifelines_c(frame: pd.DataFrame) -> list[float]:
    columns = [frame["label"].to_numpy(), -frame["predicted"].to_numpy(), frame["event"].to_numpy()]
    options = {"n_resamples": RESAMPLES, "method": "percentile", "paired": True, "vectorized": False, "rng": 0}
    return list(stats.bootstrap(columns, concordance_index, **options).confidence_interval)


def main() -> None:
    agree = partial(np.testing.assert_allclose, atol=0.03)
    for people in (100, 1035, 5000):
        frame = study("classification", people, {"braid": 1}).predictions
        title = f"AUC interval, {people:,} people"
        compare(title, partial(ours, "classification", frame), partial(scipy_auc, frame), agree)
    frame = study("survival", 611, {"braid": 1}).predictions
    title = "Interval of Harrell's C, 611 people"
    compare(title, partial(ours, "survival", frame), partial(lifelines_c, frame), agree, peer_repeats=0)
    for task in TASKS:
        result = study(task, 1035, {f"model_{number}": 1 - number / 20 for number in range(7)}, sites=20)
        timing = measure(lambda result=result: replace(result).metrics, repeats=3)
        print(f"| All statistics for {task}: 1,035 simulated people, 20 sites, 7 models | {timing} | | |")


if __name__ == "__main__":
    main()
