"""Whether the intervals and tests hold their level, in simulated studies whose models are really cross-validated.

Each study has three views: two that are equally informative, and one of noise. One learner is fitted to each. The
first two models are equally good, so a "better" or "worse" between them is false. Against the third it is power.
The truth is the learner's mean result over all studies of a design. For linear classifiers the fitted models' own AUC
is known too. Give the number of studies in each design, and optionally some words that pick the designs.
"""

import sys
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from neurobraid.evaluation.comparison import compare
from neurobraid.evaluation.predictions import Predictions
from neurobraid.outcomes import OUTCOMES
from neurobraid.results.verdict import side_of_chance

RESAMPLES = 200
NEIGHBOURS = 7
LEARNERS = (("ridge", 5, 1.2), ("ridge", 500, 2.8), ("neighbours", 30, 1.8))
"""Each with its number of features, and the distance between class means that gives it an AUC of 0.7 to 0.8."""


@dataclass(frozen=True)
class Design:
    task: str
    sizes: tuple[int, ...]
    """People in each class, or in all."""
    repeats: int = 1
    visits: int = 1
    folds: int = 5
    sites: int = 1
    """Several differ in their mix of labels and in their features, so that a model can read the site."""
    tested_folds: int | None = None
    """1 for a single split."""

    def __str__(self) -> str:
        extras = {
            "repeats": self.repeats > 1,
            "visits": self.visits > 1,
            "folds": self.folds != 5,
            "sites": self.sites > 1,
        }
        named = [f"{getattr(self, name)} {name}" for name, given in extras.items() if given]
        if self.tested_folds:
            named.append("one tested")
        return ", ".join([self.task, "+".join(map(str, self.sizes)), *named])


DESIGNS = (
    Design("classification", (20, 20)),
    Design("classification", (50, 50)),
    Design("classification", (90, 10)),
    Design("classification", (30, 30), repeats=3),
    Design("classification", (30, 30), visits=3),
    Design("regression", (40,)),
    Design("regression", (100,), repeats=2, visits=2),
    Design("survival", (60,)),
    Design("survival", (100,), repeats=2, folds=10),
    Design("classification", (90, 10), folds=10),
    Design("classification", (60, 60), folds=3, tested_folds=1),
    Design("classification", (50, 50), sites=2),
    Design("regression", (100,), sites=10),
)


def people(design: Design, generator: np.random.Generator) -> pd.DataFrame:
    """Labels, the ``latent`` value that features follow, and the ``target`` of least squares."""
    count = sum(design.sizes)
    table = pd.DataFrame({"subject": range(count)})
    if design.task == "classification":
        ill = np.repeat([0, 1], design.sizes)
        return table.assign(label=np.array(["a", "b"])[ill], latent=ill, target=ill, stratum=ill)
    latent = generator.normal(size=count)
    if design.task == "regression":
        return table.assign(label=latent, latent=latent, target=latent, stratum=0)
    time, end = generator.exponential(np.exp(-1.5 * latent)), generator.exponential(3, count)
    followed, event = np.minimum(time, end), (time < end).astype(int)
    return table.assign(
        label=followed, event=event, latent=latent, target=event - 2 * followed / (1 + followed), stratum=event
    )


def predict(learner: str, products: np.ndarray, targets: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores for the test visits from all visits' inner products, and ridge's weights on the training visits."""
    mean, between = targets[~test].mean(), products[np.ix_(test, ~test)]
    if learner == "neighbours":
        nearest = np.argsort(products.diagonal()[~test] - 2 * between, axis=1)[:, :NEIGHBOURS]
        return targets[~test][nearest].mean(axis=1), np.zeros(len(targets[~test]))
    penalty = products.diagonal().mean() * np.eye(len(targets[~test]))
    weights = np.linalg.solve(products[np.ix_(~test, ~test)] + penalty, targets[~test] - mean)
    return mean + between @ weights, weights


def simulate(
    design: Design, learner: str, features: int, distance: float, generator: np.random.Generator
) -> tuple[list[Predictions], float]:
    """One study's three models, and the true AUC of the first one's fitted folds if they are linear classifiers."""
    table = people(design, generator)
    table["site"] = pd.qcut(table["latent"] + generator.normal(size=len(table)) / 2, design.sites, labels=False)
    visits = table.loc[table.index.repeat(design.visits)].reset_index(drop=True)
    folds = []
    for _ in range(design.repeats):
        dealt = np.lexsort([generator.random(len(table)), table["stratum"]])
        folds.append((np.argsort(dealt) % design.folds).repeat(design.visits))
    frame = pd.concat([visits.assign(repeat=number, fold=fold) for number, fold in enumerate(folds)])
    tested = (frame["fold"] < (design.tested_folds or design.folds)).to_numpy()
    evaluation, targets = OUTCOMES[design.task].evaluation, visits["target"].to_numpy(dtype=float)
    resampling = evaluation.resampling_of(visits, len(table) * (1 - 1 / design.folds), RESAMPLES)
    models, true_aucs = [], []
    for view, signal in enumerate([distance, distance, 0] if distance else [0, 0]):
        own, fresh = (generator.normal(size=(count, features)) for count in (len(table), len(visits)))
        values = np.sqrt(0.7) * own.repeat(design.visits, axis=0) + np.sqrt(0.3) * fresh
        values[:, 0] += signal * (visits["latent"] - visits["latent"].mean())
        values[:, 1] += 2 * visits["site"].rank(pct=True) * features**0.25 if design.sites > 1 else 0
        products, scores = values @ values.T, np.empty((design.repeats, len(visits)))
        for repeat, fold in product(range(design.repeats), range(design.folds)):
            test = folds[repeat] == fold
            scores[repeat, test], weights = predict(learner, products, targets, test)
            if view == 0 and weights.any() and design.sites == 1 and fold < (design.tested_folds or design.folds):
                slopes = weights @ values[~test]
                true_aucs.append(stats.norm.cdf(signal * slopes[0] / np.linalg.norm(slopes) / np.sqrt(2)))
        columns = {"predicted": scores.ravel()}
        if design.task == "classification":
            p = expit(scores.ravel() - targets.mean())
            columns = {"predicted": np.where(p > 0.5, "b", "a"), "p_a": 1 - p, "p_b": p}
        models.append(evaluation(frame.assign(**columns)[tested], resampling))
    return models, float(np.mean(true_aucs)) if true_aucs and design.task == "classification" else np.nan


def judge(models: list[Predictions], fitted_truth: float) -> dict[str, float]:
    own = models[0]
    tests = [(own.measure(own.association), own.chance_p())]
    if own.within_sites is not None:
        within = own.summary()["within_sites"]
        tests.append((within, within["p"]))
    side = min(side_of_chance({"association": {"chance": own.chance}}, *test) for test in tests)
    equal = compare(own, models[1])
    second = {"classification": "sensitivity", "regression": "r2", "survival": "uno_c"}
    other = own.measure(next(name for name in second.values() if name in own.metrics))
    return {
        **own.measure(own.main),
        **{f"other_{key}": value for key, value in other.items()},
        "fitted_truth": fitted_truth,
        "above_chance": side > 0,
        "told_apart": equal["direction"] != 0,
        "beats_noise": compare(own, models[2])["direction"] > 0 if models[2:] else np.nan,
    }


def summary(studies: pd.DataFrame) -> dict[str, float]:
    """A study without an interval counts as a miss."""

    def coverage(truth: float | pd.Series, prefix: str = "") -> float:
        return float(np.mean((studies[f"{prefix}low"] <= truth) & (truth <= studies[f"{prefix}high"])))

    fitted = studies["fitted_truth"]
    return {
        "Truth": studies["value"].mean(),
        "Coverage": coverage(studies["value"].mean()),
        "Of the fitted models": coverage(fitted) if fitted.notna().all() else np.nan,
        "Of sensitivity, R² or Uno's C": coverage(studies["other_value"].mean(), "other_"),
        "Width": (studies["high"] - studies["low"]).mean(),
        "Ideal width": 2 * 1.96 * studies["value"].std(),
        "Above chance": studies["above_chance"].mean(),
        "False better or worse": studies["told_apart"].mean(),
        "Beats noise": studies["beats_noise"].mean(),
    }


def main(count: int = 300, only: str = "") -> None:
    header = ""
    for seed, (design, (learner, features, distance), signal) in enumerate(product(DESIGNS, LEARNERS, (0, 1))):
        if only not in str(design):
            continue
        generator = np.random.default_rng(seed)
        studies = [judge(*simulate(design, learner, features, signal * distance, generator)) for _ in range(count)]
        figures = summary(pd.DataFrame(studies, dtype=float))
        if not header:
            header = f"| Design | Learner, features | Signal | {' | '.join(figures)} |"
            print(f"\n{count} studies in each row.\n\n{header}\n{'| --- ' * (3 + len(figures))}|")
        cells = " | ".join("" if np.isnan(value) else f"{value:.3f}" for value in figures.values())
        print(f"| {design} | {learner}, {features} | {'yes' if signal else 'no'} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*(int(word) if word.isdigit() else word for word in sys.argv[1:]))
