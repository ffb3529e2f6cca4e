"""What one person's data may reach: not another test person's score, and not the trained bundle."""

import json

import numpy as np
import pandas as pd
import pytest
from tests.running import QUICK, infer, matrix_cohort, matrix_views, read, train, write_matrices

pytestmark = pytest.mark.usefixtures("no_figures")

PERSON = np.arange(48) // 3
VISITS = {"subject": [f"p{number}" for number in PERSON], "label": PERSON % 2}
NAMES = [f"Smith-{chr(97 + number)}" for number in PERSON]
BUNDLE_ONLY = QUICK | matrix_views("a") | {"cross_validate": False}


def test_a_test_persons_data_changes_no_other_score_in_that_fold(tmp_path):
    random, rows = np.random.default_rng(0), np.arange(40)
    series, age = random.normal(size=(40, 30, 6)), random.normal(size=40)
    study = {"folds": "fold", "site": "site", "harmonise": "combat", "covariates": ["age"], "epochs": 2}
    study["views"] = {"bold": {"modality": "bold", "connectome": "tangent"}}
    results = []
    for name in ("before", "after"):
        columns = {"label": rows % 2, "fold": rows // 20, "site": rows // 2 % 2, "age": age}
        cohort = write_matrices(tmp_path / name, {"bold": list(series)}, **columns)
        results.append(read(train(cohort, tmp_path / name / "out", **study) / "predictions.csv"))
        series[0, :, 1], age[0] = series[0, :, 0] + 0.1 * series[0, :, 1], 1000
    before, after = (result.query("fold == '0' and subject != 'sub-0000'") for result in results)
    pd.testing.assert_frame_equal(before, after, atol=1e-6)
    assert not np.allclose(*(result.query("fold == '1'").p_1 for result in results))


@pytest.mark.parametrize(("harmonise", "kept"), [(None, []), ("combat", ["north", "south"])])
def test_a_bundle_names_only_the_sites_that_it_harmonises(tmp_path, harmonise, kept):
    cohort = matrix_cohort(tmp_path / "in", people=48, **VISITS, site=["north"] * 18 + ["south"] * 18 + NAMES[36:])
    run = train(cohort, tmp_path / "out", **BUNDLE_ONLY, site="site", harmonise=harmonise)
    manifest = (run / "bundle/models/manifest.json").read_text()
    assert json.loads(manifest)["sites"] == kept
    assert "Smith" not in manifest
    assert len(infer(run / "bundle", cohort, tmp_path / "new")) == 48


def test_names_are_no_categories_however_many_visits_each_person_has(tmp_path):
    cohort = matrix_cohort(tmp_path / "in", people=48, **VISITS, name=NAMES)
    with pytest.raises(SystemExit, match="looks like identifiers"):
        train(cohort, tmp_path / "out", **BUNDLE_ONLY, covariates=["name"])
