"""Nobody is trained on and tested at once, however their scan or row was saved again."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from tests.cohorts import MATRIX, RIDGE, connectomes, features, saved

from neurobraid import InputError, Study
from neurobraid.study.config import ScoringConfig
from neurobraid.study.new_visits import NewVisits

pytestmark = pytest.mark.usefixtures("no_figures")


def as_text(table, rows, folder):
    """With these rows' matrices as CSV files with three decimals."""
    table = table.copy()
    for row in rows:
        np.savetxt(folder / f"{row}.csv", table.fc[row], "%.3f", ",")
        table.at[row, "fc"] = str(folder / f"{row}.csv")
    return table


def test_a_copy_in_another_format_never_crosses_folds_and_many_are_refused(tmp_path):
    table = connectomes(60, effect=0)
    twins = pd.concat([table, table.assign(subject="copy of " + table.subject)], ignore_index=True)
    with pytest.raises(InputError, match="very same scan as that of s0-0") as raised:
        Study(as_text(twins, range(60, 120), tmp_path), views=MATRIX, **RIDGE).run()
    assert len(raised.value.lines) == 60
    few = as_text(twins[:61], [60], tmp_path).assign(fold=np.arange(61) // 31)
    Study(few, views=MATRIX, **RIDGE | {"folds": "fold"}).run(tmp_path / "out")
    roles = pd.read_csv(tmp_path / "out/splits.csv").query("subject in ['s0-0', 'copy of s0-0']")
    assert list(roles.role) == ["test", "test"]


def people_tested(predictor, table, folder):
    predictor.predict(table, folder)
    return (
        json.loads((folder / "metrics.json").read_text())["tested"]["people"]
        if (folder / "metrics.json").exists()
        else 0
    )


def test_a_tables_own_training_rows_are_no_external_validation(tmp_path):
    (table, views), (new, _) = features(), features(20, seed=1)
    predictor, renamed = Study(table, views=views, **RIDGE).fit(), table.assign(subject=range(60))[::-1]
    assert people_tested(predictor, table, tmp_path / "same") == 0
    assert people_tested(predictor, pd.concat([renamed, new]), tmp_path / "mixed") == 20


def test_strangers_with_a_training_rows_few_coarse_values_are_tested(tmp_path):
    (table, views), (new, _) = features(count=2), features(20, seed=1, count=2)
    predictor = Study(table.round(), views=views, **RIDGE).fit()
    assert people_tested(predictor, pd.concat([table.round(), new.round()]), tmp_path) == 20


def test_a_training_scan_in_another_format_is_no_external_validation(tmp_path):
    table = connectomes(regions=16)
    predictor = Study(saved(table, tmp_path / "in"), views=MATRIX, **RIDGE).fit()
    again = as_text(table.assign(subject=range(40)), range(40), tmp_path)
    assert people_tested(predictor, pd.concat([again, connectomes(20, 1, regions=16)]), tmp_path / "out") == 20


def test_a_copy_with_another_diagonal_is_a_copy():
    table = connectomes(effect=0)
    copies = table.assign(subject="copy of " + table.subject, fc=[r - np.eye(8) for r in table.fc])
    with pytest.raises(InputError, match="very same scan"):
        Study(pd.concat([table, copies]), views=MATRIX, **RIDGE).fit()


def test_a_row_under_two_ids_is_a_copy_unless_its_values_are_common():
    table, views = features(count=8)
    twice = pd.concat([table, table.assign(subject="copy of " + table.subject)])
    with pytest.raises(InputError, match="features are the very same as those of s0-0") as raised:
        Study(twice, views=views, **RIDGE).run()
    assert len(raised.value.lines) == 60
    assert Study(twice.round(), views=views, **RIDGE).run().metrics["tested"]["people"] == 120


def test_training_rows_that_were_saved_with_fewer_decimals_are_no_external_validation(tmp_path):
    (table, views), (new, _) = features(count=12), features(100, seed=1, count=12)
    exact = table.assign(**{column: table[column] * np.pi for column in views["clinical"]["columns"]})
    predictor = Study(exact, views=views, **RIDGE).fit()
    assert people_tested(predictor, pd.concat([exact.round(4).assign(subject=range(60)), new]), tmp_path / "a") == 100
    assert people_tested(predictor, pd.concat([exact[:1], new]), tmp_path / "b") == 100


def test_a_pictures_jpeg_is_a_copy(tmp_path):
    random, files = np.random.default_rng(0), []
    for number in range(20):
        speckled = 128 + 150 * gaussian_filter(random.normal(size=(64, 64)), 2) + random.normal(0, 3, (64, 64))
        for suffix in ("png", "jpg"):
            files.append(str(tmp_path / f"{number}.{suffix}"))
            Image.fromarray(speckled.clip(0, 255).astype(np.uint8)).save(files[-1])
    table = pd.DataFrame({"subject": range(40), "label": np.arange(40) // 20, "image": files})
    with pytest.raises(InputError, match="very same scan") as raised:
        Study(table, views={"image": {"modality": "image", "size": 64}}, **RIDGE).fit()
    assert len(raised.value.lines) == 20


def test_a_row_of_few_values_cannot_be_found_by_guessing(tmp_path):
    table, views = features(count=2)
    table[["x0", "x1"]] = (3 * table[["x0", "x1"]]).round()
    predictor = Study(table, views=views, **RIDGE).fit()
    guesses = pd.DataFrame(
        [(x0, x1) for x0 in range(-9, 13) for x1 in range(-9, 10)], columns=["x0", "x1"], dtype=float
    )
    new = NewVisits(
        predictor.bundle, ScoringConfig(cohort=pd.concat([table, guesses.assign(subject="s0-0")])), tmp_path
    )
    assert new.seen[:60].all()
    assert new.seen[60:].sum() > len(guesses) / 8
