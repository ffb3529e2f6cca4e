"""An AUC's interval against SciPy's vectorised bootstrap, and the cost of a whole report at ABIDE's size."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from tests.framework.report.studies import CLASSES, study

from benchmarks.measuring import compare, measure
from neurobraid.contracts import Kind, Shape
from neurobraid.evaluation.scores import RESAMPLES, Scores, estimate
from neurobraid.report.study import write_report
from neurobraid.results.metrics import summarise


def ours(frame: pd.DataFrame) -> list[float | None]:
    found = estimate(Scores(frame, CLASSES).pooled_auc)
    return [found["low"], found["high"]]


def peer(frame: pd.DataFrame) -> list[float]:
    def auc(controls: np.ndarray, patients: np.ndarray, axis: int) -> np.ndarray:
        m, n = patients.shape[axis], controls.shape[axis]
        ranks = stats.rankdata(np.concatenate([patients, controls], axis=axis), axis=axis)
        return (ranks[..., :m].sum(axis=axis) - m * (m + 1) / 2) / (m * n)

    sides = [frame.loc[frame["label"] == name, "p_disease"].to_numpy() for name in CLASSES]
    return list(stats.bootstrap(sides, auc, n_resamples=RESAMPLES, method="percentile").confidence_interval)


def main() -> None:
    for people in (100, 1035, 5000):
        frame = study(people, strengths={"braid": 1}).predictions
        agree = partial(np.testing.assert_allclose, atol=0.015)
        compare(f"AUC interval, {people:,} people", partial(ours, frame), partial(peer, frame), agree)
    strengths = {f"model_{number}": 1 - number / 20 for number in range(7)}
    findings = study(1035, sites=20, strengths=strengths, views={"bold": Shape(Kind.MATRIX, (200, 200))})
    with tempfile.TemporaryDirectory() as folder:
        timing = measure(lambda: write_report(findings, summarise(findings), Path(folder)), repeats=3)
    print(f"| Statistics and report: 1,035 simulated people, 20 sites, 200 regions, 7 models | {timing} | | |")


if __name__ == "__main__":
    main()
