"""Made-up results of the three tasks, with predictions of a chosen strength."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from neurobraid.outcomes import Classes, Numbers, Survival
from neurobraid.results.records import Row
from neurobraid.results.result import Result

CLASSES = ("control", "disease")
TASKS = ("classification", "regression", "survival")
HAZARD = (np.linspace(0, 2000, 50), np.linspace(0, 2000, 50) / 300)


def cohort(task, people=200, *, classes=CLASSES, sites=1, seed=0):
    """Visits with a fold, and a ``latent`` value of mean 0 that the label follows."""
    generator, number = np.random.default_rng(seed), np.arange(people)
    visits = pd.DataFrame({"subject": [f"s{one:04}" for one in number], "visit": ""})
    visits["site"] = [f"site {one}" for one in generator.integers(sites, size=people)]
    visits["fold"] = (number // len(classes) % 5).astype(str)
    latent = generator.normal(size=people)
    if task == "classification":
        label = number % len(classes)
        return visits.assign(label=np.array(classes)[label], latent=label - label.mean())
    if task == "regression":
        return visits.assign(label=60 + 10 * latent, latent=latent)
    time, end = 300 * generator.exponential(np.exp(-latent)), generator.uniform(0, 1500, people)
    return visits.assign(label=np.ceil(np.minimum(time, end) / 10) * 10, event=(time < end).astype(int), latent=latent)


def predicted(task, visits, scores, classes=CLASSES):
    """The task's columns for these scores, which rise with the latent value."""
    frame = visits.filter(["subject", "fold", "label", "event"]).assign(repeat=0)
    scores = np.asarray(scores, dtype=float)
    if task == "classification":
        p = softmax(np.outer(scores, np.arange(len(classes)) - (len(classes) - 1) / 2), axis=1)
        columns = {f"p_{name}": column for name, column in zip(classes, p.T, strict=True)}
        return frame.assign(predicted=np.array(classes)[p.argmax(axis=1)], **columns)
    if task == "regression":
        return frame.assign(predicted=60 + 10 * scores, low=48 + 10 * scores, high=72 + 10 * scores)
    return frame.assign(predicted=scores)


def noisy(visits, strength, seed):
    """Roughly calibrated scores with this ratio of signal to noise."""
    noise = np.random.default_rng(seed).normal(size=len(visits))
    gain = max(strength, 0.2) / (1 + strength**2 * visits["latent"].var())
    return gain * (strength * visits["latent"].to_numpy() + noise)


def result_of(task, visits, scores, classes=CLASSES, **fields):
    """``scores`` holds an array for each model, the study's own first."""
    frames = [predicted(task, visits, values, classes).assign(model=name) for name, values in scores.items()]
    rows = [Row(name, "baseline" if place else "model", "", ("pet",), False) for place, name in enumerate(scores)]
    result = Result(
        predictions=pd.concat(frames, ignore_index=True),
        visits=visits.drop(columns=["fold", "latent"]),
        rows=rows,
        outcome={"classification": Classes(tuple(classes)), "regression": Numbers(), "survival": Survival()}[task],
        train_share=0.8,
        hazards={(name, 0, fold): HAZARD for name in scores for fold in visits["fold"].unique()},
    )
    return replace(result, **fields)


def study(task="classification", people=200, strengths=None, *, classes=CLASSES, sites=1, **fields):
    visits = cohort(task, people, classes=classes, sites=sites)
    strengths = strengths or {"braid": 1.5, "ridge": 1.0}
    scores = {name: noisy(visits, strength, 1 + place) for place, (name, strength) in enumerate(strengths.items())}
    return result_of(task, visits, scores, classes, **fields)


def with_rows(result, **changes):
    """The result with some fields of the named rows changed."""
    return replace(result, rows=[replace(row, **changes.get(row.name, {})) for row in result.rows])
