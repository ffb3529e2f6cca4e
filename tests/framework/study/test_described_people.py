import pandas as pd
import pytest
from tests.cohorts import RIDGE, features

from neurobraid import Study

pytestmark = pytest.mark.usefixtures("no_figures")


def test_an_external_validation_describes_its_people_by_the_models_table(tmp_path):
    (table, views), (new, _) = features(), features(20, seed=1)
    Study(table, views=views, **RIDGE).fit().predict(pd.concat([table[:5], new]), tmp_path)
    described = pd.read_csv(tmp_path / "tables/characteristics.csv", index_col=0)["All"]
    assert float(described["x0, mean (SD)"].split()[0]) == pytest.approx(new["x0"].mean(), abs=0.01)


def test_a_large_fold_that_is_sorted_by_class_is_explained_in_both_classes(tmp_path):
    table, views = features(3400, count=2, effect=4)
    rare = (table["label"] == 0) | (table.index % 10 == 1)  # Patients then lie further from the mean than controls.
    table = table.assign(fold=table.index // 1700)[rare].sort_values("label")
    effects = [
        Study(rows, views=views, **RIDGE | {"folds": "fold"}).run(tmp_path / name).insights[0].effects["clinical"][0]
        for name, rows in {"controls first": table, "patients first": table[::-1]}.items()
    ]
    assert effects[0] == pytest.approx(effects[1], rel=0.15)
