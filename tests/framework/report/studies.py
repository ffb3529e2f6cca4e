"""Made-up results and scorings, with scores of a chosen strength, and a reader of pages."""

import io
import re
from dataclasses import replace
from html import unescape

import nibabel as nib
import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import softmax

from neurobraid import quality
from neurobraid.contracts import Kind, Shape
from neurobraid.imaging.labels import Labels
from neurobraid.outcomes import Classes, Numbers, Survival
from neurobraid.report.records import Case, Scan, Scoring
from neurobraid.results.external import external_result
from neurobraid.results.records import Insight, Row
from neurobraid.results.result import Result

CLASSES = ("control", "disease")
PLANTED = (2, 5)
REGIONS = tuple(f"r{number}" for number in range(12))
VIEWS = {
    "pet": Shape(Kind.MATRIX, (12, 12), REGIONS),
    "clinical": Shape(Kind.VECTOR, (3,), ("sex=male", "age", "mmse")),
    "image": Shape(Kind.IMAGE, (1, 8, 8)),
}
AWKWARD = ("$1+1$", "<b>x</b>", "../x", "=SUM(A1)", "_x", "{{ 1 }}", "海马\x01", "long" * 40)
TIMES = np.linspace(1, 40, 40)
HAZARD = TIMES / 20


def text_of(page):
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    text = " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())
    assert not re.search(r"\b(nan|inf|None)\b", text)
    return text


def atlas():
    """Twelve blocks: the first six on the left."""
    blocks = np.kron(np.arange(1, 13).reshape(2, 3, 2), np.ones((10, 10, 8))).astype(np.int32)
    return Labels(blocks, nib.affines.from_matvec(4 * np.eye(3), (-38, -75, -15)), tuple(range(1, 13)), REGIONS)


def outcome_of(task, classes):
    return {"classification": Classes(tuple(classes)), "regression": Numbers(), "survival": Survival()}[task]


def labelled(people, task, classes, random):
    """Each person's labels, and the hidden quantity behind them."""
    table, hidden = pd.DataFrame({"subject": [f"s{one:03}" for one in range(people)]}), random.normal(size=people)
    if task == "classification":
        return table.assign(label=np.resize(classes, people)), hidden
    if task == "regression":
        return table.assign(label=60 + 10 * hidden), hidden
    event, end = random.exponential(20 * np.exp(-hidden)), random.uniform(5, 60, people)
    return table.assign(label=np.ceil(np.minimum(event, end)), event=(event <= end).astype(int)), hidden


def predict(table, hidden, task, classes, strength, random):
    if task == "classification":
        truth = table["label"].to_numpy()[:, None] == np.array(classes)
        p = softmax((strength or 1) * (strength * truth + random.normal(size=truth.shape)), axis=1)
        columns = {f"p_{name}": p[:, index] for index, name in enumerate(classes)}
        return table.assign(predicted=np.array(classes)[p.argmax(axis=1)], **columns)
    score = (strength * hidden + random.normal(size=len(table))) * max(strength, 0.2) / (1 + strength**2)
    if task == "survival":
        return table.assign(predicted=score)
    reach = 16.4 / np.hypot(1, strength)
    return table.assign(predicted=60 + 10 * score, low=60 + 10 * score - reach, high=60 + 10 * score + reach)


def scan(subject, *, coverage=0.98, binding=2.0, pictured=True, failure=None, view="pet"):
    with quality.recording() as record:
        quality.note("Counts were decayed to the series time.")
        quality.measure("Atlas coverage", coverage, low=0.9)
        quality.measure("Uptake time", 60, "min", low=30, high=90)
        quality.measure("Binding ratio", binding, low=1, technical=False)
        if pictured:
            jpeg = io.BytesIO()
            Image.effect_noise((360, 120), 40).save(jpeg, "JPEG")
            quality.picture(jpeg.getvalue())
    return Scan(subject, "", view, record, failure)


def planted(shape, random):
    """Slopes that are noise, but for one edge, feature, pixel or voxel. A voxel is at MNI (-20, 5, 30)."""
    slopes = random.normal(size=shape.size) * 0.01
    if shape.kind is Kind.VOLUME:
        slopes[0, *np.rint(nib.affines.apply_affine(np.linalg.inv(shape.affine), (-20, 5, 30))).astype(int)] = 30
    else:
        slopes[{Kind.MATRIX: PLANTED, Kind.VECTOR: 1, Kind.IMAGE: (0, 4, 1)}[shape.kind]] = 0.3
    return slopes + slopes.T if shape.kind is Kind.MATRIX else slopes


def insight(fold, views, random):
    found = Insight(0, fold, facts={"threshold": 0.5, "epochs": 12})
    for view, shape in views.items():
        found.directions[view] = planted(shape, random)
        found.effects[view] = np.abs(found.directions[view])
    found.members = {"ridge": {"score": 0.8, "weight": 0.75}, "network": {"score": 0.7, "weight": 0.25}}
    return found


def with_panels(result):
    random, labels = np.random.default_rng(0), np.arange(12) % 2
    for found in result.insights:
        found.embeddings = {view: (random.normal(size=(12, 6)) + 2 * labels[:, None], labels) for view in result.views}
        found.weights["Experts"] = {view: random.dirichlet(np.ones(12)) for view in result.views}
        found.distributions["Attention"] = random.beta(2, 8, 100)
    return result


def study(people=60, *, task="classification", classes=CLASSES, strengths=None, folds=5, sites=3, views=None):
    """The first of ``strengths`` is the study's own model. With ``views``, there are explanations too."""
    random, strengths = np.random.default_rng(0), strengths or {"braid": 1.5, "ridge": 1.0}
    table, hidden = labelled(people, task, classes, random)
    tested = table.assign(fold=(np.arange(people) // len(classes) % folds).astype(str), repeat=0)
    predictions = [
        predict(tested, hidden, task, classes, one, random).assign(model=name) for name, one in strengths.items()
    ]
    shapes = views or {"pet": Shape(Kind.MATRIX, (8, 8))}
    covariates = {"age": random.normal(70, 8, people).round(1), "sex": random.choice(["F", "M"], people)}
    hazards = {(name, 0, str(fold)): (TIMES, HAZARD) for name in strengths for fold in range(folds)}
    return Result(
        predictions=pd.concat(predictions, ignore_index=True),
        visits=table.assign(visit="", site=[f"site {one}" for one in random.integers(sites, size=people)]),
        outcome=outcome_of(task, classes),
        covariates=pd.DataFrame(covariates).astype(str),
        present=pd.DataFrame(True, index=table.index, columns=list(shapes)),
        rows=[
            Row(name, "baseline" if index else "model", "Made-up scores.", tuple(shapes), False)
            for index, name in enumerate(strengths)
        ],
        views=shapes,
        insights=[insight(str(fold), views, random) for fold in range(folds if views else 0)],
        settings={"folds": folds, "label": {"regression": "age", "survival": "months"}.get(task, "label")},
        train_share=max(0.6, 1 - 1 / folds),
        hazards=hazards if task == "survival" else {},
    )


def awkward_study():
    """Every name in it is one that some program would like to evaluate."""
    views = {"../x": Shape(Kind.MATRIX, (8, 8), AWKWARD), "..\\X": Shape(Kind.VECTOR, (8,), AWKWARD)}
    result = study(classes=AWKWARD[:2], strengths={"_x": 1.5, AWKWARD[-1]: 1}, views=views)
    visits = result.visits.assign(site=np.resize(AWKWARD[:7], 60))
    covariates = result.covariates.set_axis(AWKWARD[:2], axis=1).assign(_x=np.arange(60).astype(str))
    return replace(result, visits=visits, covariates=covariates, excluded=AWKWARD)


def case(views=VIEWS):
    """A woman of 95, with no MMSE. Interactions add 0.25 to her score."""
    random = np.random.default_rng(0)
    contributions = {view: planted(shape, random) for view, shape in views.items()}
    values = {view: random.uniform(size=shape.size) for view, shape in views.items() if shape.kind is Kind.IMAGE}
    if "clinical" in views:
        contributions["clinical"], values["clinical"] = np.array([-0.4, 0.8, 0]), np.array([0, 95, np.nan])
    total = sum(np.triu(one).sum() if one.ndim == 2 else one.sum() for one in contributions.values())
    return Case(total - 0.1 + 0.25, -0.1, contributions, values, {"sex": "female"})


def scoring(visits=1, *, task="classification", known=False, seen=0, classes=CLASSES, strength=1.5, views=VIEWS):
    """With ``known`` labels it is an external validation. The last visit is flagged."""
    random, outcome = np.random.default_rng(0), outcome_of(task, classes)
    table, hidden = labelled(visits, task, classes, random)
    predictions = predict(table, hidden, task, classes, strength, random)
    internal, trained = (
        study(200, task=task, classes=classes, strengths={"braid": 1.5}).for_bundle(),
        np.arange(visits) < seen,
    )
    external = {"outcome": outcome, "model": "braid", "internal": internal, "seen": trained}
    external["covariates"] = pd.DataFrame({"sex": random.choice(["F", "M"], visits)})
    curves = None
    if task == "survival":
        external["hazards"] = {"braid": (TIMES, HAZARD)}
        curves = TIMES, np.exp(-np.outer(np.exp(predictions["predicted"]), HAZARD))
    classes = tuple(classes) if task == "classification" else ()
    return Scoring(
        predictions=predictions if known else predictions.drop(columns=["label", "event"], errors="ignore"),
        task=task,
        classes=classes,
        label={"regression": "age", "survival": "months"}.get(task, "label"),
        model="braid",
        trained_on=200,
        views=views,
        flags=[*([[]] * (visits - 1)), ["Its age is 6 standard deviations above the mean."]],
        seen=trained,
        scans=[[scan(subject)] for subject in table["subject"]],
        explain=lambda row: case(views),
        shares=[1 / len(classes) for _ in classes],
        threshold=0.5 if len(classes) == 2 else None,
        ranges={"clinical": (np.array([0, 55.2, 18]), np.array([1, 84.6, 30]))},
        internal=internal,
        validation=external_result(predictions, **external) if known else None,
        survival=curves,
        typical_survival=np.exp(-HAZARD) if curves else None,
    )
