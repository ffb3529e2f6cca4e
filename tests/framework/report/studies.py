"""Made-up findings and scorings, with scores of a chosen strength."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import softmax

from neurobraid import quality
from neurobraid.contracts import Kind, Shape
from neurobraid.results.records import Case, Driver, Findings, Insight, Row, Scan, Scoring

CLASSES = ("control", "disease")
PLANTED = (2, 5)
VIEWS = {
    "pet": Shape(Kind.MATRIX, (12, 12), tuple(f"r{number}" for number in range(12))),
    "clinical": Shape(Kind.VECTOR, (3,), ("sex", "age", "mmse")),
    "image": Shape(Kind.IMAGE, (1, 8, 8)),
}
AWKWARD = ("$1+1$", "<b>x</b>", "../x", "=SUM(A1)", "_x", "{{ 1 }}", "海马\x01", "long" * 40)


def predict(visits, classes, strength, generator):
    truth = visits["label"].to_numpy()[:, None] == np.array(classes)
    p = softmax(
        strength * (strength * truth + generator.normal(size=truth.shape))
        if strength
        else generator.normal(size=truth.shape),
        axis=1,
    )
    columns = {f"p_{name}": p[:, index] for index, name in enumerate(classes)}
    return visits.assign(predicted=np.array(classes)[p.argmax(axis=1)], **columns)


def scan(subject, *, coverage=0.98, pictured=True, failure=None, view="pet"):
    with quality.recording() as record:
        quality.note("Counts were decayed to the series time.")
        quality.measure("Atlas coverage", coverage, low=0.9)
        quality.measure("Uptake time", 60, "min", low=30, high=90)
        if pictured:
            jpeg = io.BytesIO()
            Image.effect_noise((360, 120), 40).save(jpeg, "JPEG")
            quality.picture(jpeg.getvalue())
    return Scan(subject, "", view, record, failure)


def insight(repeat, fold, views, classes, generator):
    found = Insight(repeat, fold, facts={"threshold": 0.5, "epochs": 12})
    for view, shape in views.items():
        slopes = generator.normal(size=shape.size) * 0.01
        slopes[{Kind.MATRIX: PLANTED, Kind.VECTOR: 1, Kind.IMAGE: (0, 4, 4)}[shape.kind]] = 0.3
        slopes = slopes + slopes.T if shape.kind == Kind.MATRIX else slopes
        found.effects[view], found.directions[view] = np.abs(slopes), slopes
        labels = np.arange(12) % len(classes)
        found.embeddings[view] = (generator.normal(size=(12, 6)) + 2 * labels[:, None], labels)
    found.weights["Expert weights"] = {view: generator.dirichlet(np.ones(12)) for view in views}
    found.distributions["Attention"] = generator.beta(2, 8, 100)
    return found


def study(people=60, *, classes=CLASSES, strengths=None, folds=5, repeats=1, sites=3, views=None, seed=0):
    """The first of ``strengths`` is the study's own model. With ``views``, there are explanations too."""
    generator, number = np.random.default_rng(seed), np.arange(people)
    strengths = strengths or {"braid": 1.5, "ridge": 1.0}
    visits = pd.DataFrame({"subject": [f"s{one:03}" for one in number], "visit": ""})
    visits["label"] = np.array(classes)[number % len(classes)]
    visits["site"] = [f"site {one}" for one in generator.integers(sites, size=people)]
    tested = visits[["subject", "label"]].assign(fold=(number // len(classes) % folds).astype(str))
    predictions = [
        predict(tested, classes, strength, generator).assign(model=name, repeat=repeat)
        for name, strength in strengths.items()
        for repeat in range(repeats)
    ]
    shapes = views or {"pet": Shape(Kind.MATRIX, (8, 8))}
    covariates = {"age": generator.normal(70, 8, people).round(1), "sex": generator.choice(["F", "M"], people)}
    return Findings(
        predictions=pd.concat(predictions, ignore_index=True),
        visits=visits,
        covariates=pd.DataFrame(covariates).astype(str),
        present=pd.DataFrame(True, index=visits.index, columns=list(shapes)),
        classes=tuple(classes),
        rows=[
            Row(name, "baseline" if index else "model", "Made-up scores.", tuple(shapes), False)
            for index, name in enumerate(strengths)
        ],
        views=shapes,
        insights=[insight(0, str(fold), views, classes, generator) for fold in range(folds if views else 0)],
        scans=[],
        excluded=[],
        unscored=[],
        settings={"folds": folds, "seed": seed, "views": {view: {"modality": "matrix"} for view in shapes}},
        train_share=max(0.6, 1 - 1 / folds),
    )


def awkward_study():
    """Every name in it is one that some program would like to evaluate."""
    views = {"../x": Shape(Kind.MATRIX, (8, 8), AWKWARD), "..\\X": Shape(Kind.VECTOR, (8,), AWKWARD)}
    findings = study(classes=AWKWARD[:2], strengths={"_x": 1.5, AWKWARD[-1]: 1}, views=views)
    visits = findings.visits.assign(site=np.resize(AWKWARD[:7], 60))
    covariates = findings.covariates.set_axis(AWKWARD[:2], axis=1).assign(_x=np.arange(60).astype(str))
    return replace(findings, visits=visits, covariates=covariates, excluded=AWKWARD)


def scoring(visits=1, *, labelled=False, seen=0, classes=CLASSES):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"subject": [f"n{one:03}" for one in range(visits)]})
    table["label"] = np.array(classes)[np.arange(visits) % len(classes)]
    predictions, ramp = predict(table, classes, 1.5, generator), np.linspace(0, 1, 32)
    cases = [
        Case(
            drivers=[Driver("clinical", "age", 0.8), Driver("image", "image", -0.3)],
            saliency={"image": (np.outer(ramp, ramp), np.outer(np.sin(6 * ramp), ramp))},
            unusual=["Its age is 6 standard deviations above the mean."] * (index == visits - 1),
            seen=index < seen,
            scans=[scan(subject)],
        )
        for index, subject in enumerate(table["subject"])
    ]
    predictions = predictions if labelled else predictions.drop(columns="label")
    return Scoring(predictions, cases, [""] * visits, classes, "braid", [1 / len(classes)] * len(classes), 200)
