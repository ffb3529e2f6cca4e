"""Scoring flags a slip, and hardly ever an ordinary person."""

import numpy as np
import pandas as pd
import pytest
from tests.cohorts import MATRIX, RIDGE, connectomes

from neurobraid import Study


def clinic(people, seed):
    """Twelve features of the kinds that clinics have: scores, skewed counts, sizes in mm and a rare category."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({f"z{n}": random.normal(size=people) for n in range(6)})
    table["stage"], table["size"] = random.integers(0, 5, people), random.normal(30, 5, people).round(1)
    table["count"], table["marker"] = random.negative_binomial(1, 0.1, people), random.lognormal(0, 1, people)
    table["age"], table["rare"] = random.normal(65, 9, people).round(), (random.random(people) < 0.02).astype(int)
    return table.mask(random.random(table.shape) < 0.03).assign(subject=range(people), label=np.arange(people) % 2)


@pytest.fixture(scope="module")
def predictor():
    table = clinic(120, 0)
    return Study(table, views={"clinical": {"modality": "tabular", "columns": list(table)[:12]}}, **RIDGE).fit()


def test_few_ordinary_people_are_flagged(predictor):
    assert (predictor.predict(clinic(1000, 1))["flags"] != "").mean() <= 0.05
    matrices = Study(connectomes(60), views=MATRIX, **RIDGE).fit()
    assert (matrices.predict(connectomes(300, 1))["flags"] != "").mean() <= 0.05


@pytest.mark.parametrize(
    ("slip", "flag"),
    [
        ({"stage": 44}, '"stage" is 44'),
        ({"size": 3.1}, '"size" is 3.1'),
        (dict.fromkeys(list(clinic(1, 0))[:11]), "11 of 12 values are blank"),
    ],
)
def test_a_slip_in_a_table_is_flagged(predictor, slip, flag):
    patient = clinic(1, 2).fillna(1)
    assert predictor.predict(patient)["flags"][0] == ""
    assert flag in predictor.predict(patient.assign(**slip))["flags"][0]


@pytest.mark.parametrize("diagonal", [0, 1])
def test_fishers_z_given_for_r_is_flagged(diagonal):
    def with_diagonal(table, change=lambda r: r):
        return table.assign(fc=[change(r - np.eye(8)) + diagonal * np.eye(8) for r in table.fc])

    predictor = Study(with_diagonal(connectomes(effect=2.5)), views=MATRIX, **RIDGE).fit()
    scored = predictor.predict(with_diagonal(connectomes(10, 1, effect=2.5), np.arctanh).query("label == 1"))
    assert scored["flags"].str.contains("Fisher").all()


def test_centimetres_are_flagged_in_a_size_that_spans_more_than_a_factor_of_ten():
    def lesions(people, seed):
        return clinic(people, seed).assign(size=np.random.default_rng(seed).lognormal(2.3, 0.5, people))

    table, new = lesions(200, 0), lesions(100, 1)
    predictor = Study(table, views={"clinical": {"modality": "tabular", "columns": list(table)[:12]}}, **RIDGE).fit()
    assert (predictor.predict(new)["flags"] != "").mean() <= 0.05
    assert predictor.predict(new.assign(size=new["size"] / 10))["flags"].str.contains('"size"').mean() >= 0.95
    assert '"size" is 1.2' in predictor.predict(new[:1].assign(size=1.2))["flags"][0]


def test_fishers_z_is_flagged_where_no_value_passes_1(data):
    table = pd.read_csv(data / "development/cohort.csv").sample(frac=1, random_state=0)
    table["fc"] = [np.load(data / "development" / name).astype(float) for name in table.fc]
    predictor, new = Study(table[:120], views=MATRIX, positive="child", **RIDGE).fit(), table[120:]
    assert (predictor.predict(new)["flags"] != "").mean() <= 0.05
    weak = new[[np.arctanh(r).max() < 1 for r in new.fc]]
    assert (
        predictor.predict(weak.assign(fc=list(map(np.arctanh, weak.fc))))["flags"].str.contains("Fisher").mean() > 0.8
    )
