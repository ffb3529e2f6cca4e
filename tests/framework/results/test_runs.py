import json

import pandas as pd
import pytest
from tests.framework.results.simulated import TASKS, cohort, noisy, result_of

from neurobraid.cli.compare import compare
from neurobraid.errors import InputError
from neurobraid.results.runs import compare_runs
from neurobraid.tables import write_csv

FORMAT_1 = ("verdict", "outcome", "cautions", "model", "classes", "cohort", "tested", "models", "by_site")


def run(folder, visits, strength=1.0, task="classification", *, seed=1, keys=None, **options):
    """Writes a run's files as a study does."""
    result = result_of(task, visits, {"=braid": noisy(visits, strength, seed), "ridge": noisy(visits, 0, 9)}, **options)
    folder.mkdir(parents=True)
    write_csv(result.predictions, folder / "predictions.csv")
    folds = [
        visits[["subject"] if keys else ["subject", "site"]].assign(
            repeat=0, fold=fold, role=(visits["fold"] == fold).map({True: "test", False: "train"})
        )
        for fold in visits["fold"].unique()
    ]
    write_csv(pd.concat(folds), folder / "splits.csv")
    (folder / "metrics.json").write_text(json.dumps({key: result.metrics[key] for key in keys or result.metrics}))
    return folder


@pytest.mark.parametrize("task", TASKS)
def test_two_runs_are_tested_as_two_rows_of_one_study_are(task, tmp_path):
    visits = cohort(task, sites=2)
    found = compare_runs([run(tmp_path / "weak", visits, 0.5, task), run(tmp_path / "good", visits, 3, task, seed=2)])
    expected = result_of(task, visits, {"good": noisy(visits, 3, 2), "weak": noisy(visits, 0.5, 1)}).metrics
    (pair,), comparison = found["pairs"], expected["comparisons"]["weak"]
    assert pair["difference"] == pytest.approx(comparison["difference"])
    assert pair["within_sites"]["p"] == pytest.approx(comparison["within_sites"]["p"])
    assert all(
        found["runs"]["good"][key] == pytest.approx(expected["models"]["good"][key]) for key in found["measures"]
    )
    assert 'It beats "weak"' in found["verdict"]


def test_runs_of_the_first_release_open_and_the_page_keeps_names_as_text(tmp_path, capsys):
    classes = ("-ve", "<i>ill")
    visits = cohort("classification", classes=classes, sites=2)
    folders = [
        run(tmp_path / name / "run", visits, seed=seed, keys=FORMAT_1, classes=classes)
        for seed, name in enumerate(["a", "<b>", "c"])
    ]
    compare(folders, tmp_path / "out")
    compare(folders, tmp_path / "out")
    page, printed = (tmp_path / "out" / "comparison.html").read_text(), capsys.readouterr().out
    assert "&lt;b&gt;/run" in page and "<i>ill" not in page
    assert "is not shown to be better than" in printed and "could not be checked within sites" in printed


def test_renamed_folds_and_reordered_rows_are_the_same_folds(tmp_path):
    visits = cohort("classification")
    renamed = visits.assign(fold="part " + visits["fold"]).sample(frac=1, random_state=0)
    assert compare_runs([run(tmp_path / "a", visits), run(tmp_path / "b", renamed)])["pairs"][0]["people"] == 200


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda visits: visits[2:], r"different people: only a has 2 people \(s0000 and s0001\)"),
        (lambda visits: visits.assign(fold=visits["fold"].mask(visits.index == 4, "0")), "different folds: .* s0004"),
        (lambda visits: visits.assign(fold=visits["fold"].replace("4", "3")), "5 in one and 4 in the other"),
        (lambda visits: visits.assign(label=visits["label"].mask(visits.index == 1, "control")), "labels .*s0001"),
        (lambda visits: pd.concat([visits, visits[3:4]]), "different visits of s0003"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused_with_the_difference_named(change, words, tmp_path):
    visits = cohort("classification", 60)
    with pytest.raises(InputError, match=words):
        compare_runs([run(tmp_path / "a", visits), run(tmp_path / "b", change(visits))])


def test_other_slips_get_one_line_each(tmp_path):
    a, b = (run(tmp_path / name, cohort("classification", 60)) for name in "ab")
    ages = run(tmp_path / "ages", cohort("regression", 60), task="regression")
    slips = {
        "at least two": [a],
        "twice": [a, a],
        "has no predictions.csv": [a, tmp_path],
        "different tasks": [a, ages],
    }
    for words, folders in slips.items():
        with pytest.raises(InputError, match=words):
            compare_runs(folders)
    (tmp_path / "mine.html").write_text("notes")
    with pytest.raises(InputError, match="not an earlier comparison"):
        compare([a, b], tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "notes"
    (b / "predictions.csv").write_text("".join((b / "predictions.csv").read_text().splitlines(True)[:30]))
    with pytest.raises(InputError, match="not as a study wrote them"):
        compare_runs([a, b])
