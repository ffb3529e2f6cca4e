import numpy as np
import pandas as pd
import pytest
from tests.running import QUICK, infer, matrix_cohort, matrix_views, read, train, write_matrices

from neurobraid.tables import read_table

pytestmark = pytest.mark.usefixtures("no_figures")

STUDY = QUICK | matrix_views("a", "b")


@pytest.fixture
def cohort(tmp_path):
    return matrix_cohort(tmp_path / "in", people=16, fold=np.arange(16) // 8)


def errors(cohort, **settings):
    with pytest.raises(SystemExit) as stop:
        train(cohort, cohort.parents[1] / "out", **STUDY | settings)
    assert not (cohort.parents[1] / "out" / "tensorboard").exists()
    return [line for line in str(stop.value).splitlines() if line.startswith("error: ")]


def edit(cohort, row, **cells):
    table = pd.read_csv(cohort, dtype=str)
    table.loc[row, list(cells)] = list(cells.values())
    table.to_csv(cohort, index=False)


def test_all_problems_are_reported_together_one_line_each(cohort):
    (cohort.parent / "a2.npy").unlink()
    np.save(cohort.parent / "b0.npy", np.eye(7))
    np.save(cohort.parent / "a5.npy", np.where(np.eye(10)[::-1], np.nan, 1))
    edit(cohort, 7, label="2")
    views = STUDY["views"] | {"c": {"modality": "matrx"}, "d": {"modality": "matrix"}}
    lines = errors(cohort, views=views, site="centre")
    expected = [
        ('line 4 (sub-0002), column "a"', "does not exist"),
        ('line 2 (sub-0000), column "b"', "7 x 7, but the others have 10 x 10"),
        ('line 7 (sub-0005), column "a"', "a5.npy"),
        ('view "c"', 'Did you mean "matrix"?'),
        ('view "d"', "column"),
        ('"site"', "centre"),
        ('class "2" is too small', "there is 1"),
    ]
    assert [sum(all(part in line for part in parts) for line in lines) for parts in expected] == [1] * 7
    assert len(lines) == 7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 5}, 'unknown key "epoch". Did you mean "epochs"?'),
        ({"epochs": "many"}, "\"epochs\" is 'many', but it should be a valid integer"),
        ({"epochs": True}, '"epochs" is True, but it should be a number'),
        ({"folds": 1}, "at least 2"),
        ({"split": [8, 2]}, "three shares"),
        ({"device": "gpu"}, "cpu, cuda"),
        ({"model::expert": 3}, 'Did you mean "experts"?'),
        ({"model": "svm"}, 'List it under "baselines"'),
        ({"losses::alignmnt": 0}, 'Did you mean "alignment"?'),
        ({"losses::alignment": -1}, "0 or above"),
        ({"views::a::conectome": "kl"}, 'Did you mean "connectome"?'),
        ({"views::a::connectome": "kl"}, "is built from a volume"),
        ({"baselines": ["lineer"]}, 'Did you mean "linear"?'),
        ({"main_view": "c"}, "which is no view"),
        ({"main_view": None}, 'with "main_view": a or b'),
        ({"positive": "ill"}, "not one of its values"),
        ({"exclude": ["sub-9"]}, "who is not in cohort.csv"),
        ({"covariates": ["label"]}, "which is the label"),
        ({"covariates": ["Subject"]}, "which is the subject's id"),
        ({"views": {"a": "matrix"}}, "as in {fa: {modality: matrix}}"),
        ({"views::c": {"modality": "matrix", "optional": "false"}}, 'no column "c"'),
        ({"site": "@site"}, 'no column "@site"'),
        ({"site": "$@label +"}, "MONAI cannot resolve it"),
        ({"harmonise": "combat"}, 'needs "site"'),
        ({"init_from": "nowhere"}, "not a trained bundle"),
    ],
)
def test_a_faulty_setting_gives_one_line(cohort, settings, message):
    (line,) = errors(cohort, **settings)
    assert message in line


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"subject": "sub-0000"}, 'is in fold "1" and in fold "0"'),
        ({"subject": "SUB-0008"}, "differ only in letter case"),
        ({"subject": ""}, "Give the subject's id"),
        ({"label": ""}, 'column "label": the cell is empty'),
        ({"label": "NA"}, 'column "label": the cell is empty or marks a gap'),
        ({"a": "", "b": "n/a"}, "there is nothing for the view a or b"),
    ],
)
def test_a_faulty_row_is_named(cohort, cells, message):
    edit(cohort, 10, **cells)
    (line,) = errors(cohort, folds="fold")
    assert "cohort.csv, line 12" in line
    assert message in line


def test_one_scan_under_two_ids_is_never_trained_on_and_tested_at_once_and_many_are_refused(cohort, tmp_path):
    edit(cohort, 10, a="a0.npy")
    run = train(cohort, tmp_path / "run", **STUDY | {"folds": "fold"})
    roles = read(run / "splits.csv").query("subject in ['sub-0000', 'sub-0010']")
    assert list(roles.role) == ["test", "test"]
    assert "the very same scan as that of sub-0000" in (run / "qc.html").read_text()
    edit(cohort, 11, a="a0.npy")
    assert [line.split(": ")[1] for line in errors(cohort)] == [
        f"cohort.csv, line {n + 2} (sub-00{n})" for n in (10, 11)
    ]


def test_a_failed_scan_can_be_excluded_and_the_same_folder_used(cohort, tmp_path):
    (cohort.parent / "a3.npy").write_bytes(b"")
    with pytest.raises(SystemExit, match=r"""--exclude '\["sub-0003"\]'$"""):
        train(cohort, tmp_path / "out", **STUDY)
    assert "sub-0003" in (tmp_path / "out" / "qc.html").read_text()
    assert len(read(train(cohort, tmp_path / "out", **STUDY, exclude=["sub-0003"]) / "predictions.csv")) == 15


def test_constant_regions_are_counted_and_default_views_without_a_column_are_left_out(tmp_path, capsys):
    series = np.random.default_rng(0).normal(size=(16, 30, 6))
    series[:3, :, 2:4] = 0.1
    cohort = write_matrices(tmp_path / "in", {"bold": list(series)}, label=np.arange(16) % 2)
    run = train(cohort, tmp_path / "out", **QUICK)
    assert 'The default view "pet" is left out' in capsys.readouterr().err
    assert np.isfinite(read(run / "predictions.csv").p_1).all()
    assert (run / "qc.html").read_text().count("2 of 6 regions are constant") >= 1


def test_users_text_stays_text(tmp_path):
    odd = ["$1+1", "@x", "=SUM(A1)", "<b>x</b>", "../x", "%y", "007", "7", "1E3", "NA"]
    subjects, labels = [*odd, *map(str, range(100, 106))], ["$1+1", "<b>x</b>"] * 8
    cohort = matrix_cohort(
        tmp_path / "in", people=16, subject=subjects, label=labels, **{"@x": ["../x"] * 8 + ["=1"] * 8}
    )
    run = train(cohort, tmp_path / "deep" / "out", **STUDY | {"folds": "@x"}, positive="$1+1", site="@x")
    scored = tmp_path / "deep" / "new"
    infer(run / "bundle", cohort, scored)
    assert {path.name for path in (tmp_path / "deep").iterdir()} == {"out", "new"}
    for folder in (run, scored):
        assert sorted(read_table(folder / "predictions.csv").cells("subject")) == sorted(subjects)
        assert not pd.read_csv(folder / "predictions.csv").subject.dropna().str.match("[=@]").any()
        assert "<b>x</b>" not in (folder / "report.html").read_text()
    assert not any("1+1" in path.read_text() for path in (run / "bundle" / "configs").iterdir())


def test_a_table_as_a_spreadsheet_saves_it_gives_the_clean_result(cohort, tmp_path):
    table = pd.read_csv(cohort).assign(label=["healthy", "ill"] * 8, age=np.arange(16) * 1.25)
    table.to_csv(cohort, index=False)
    table.loc[3, "label"], table["a"] = " ILL ", ".\\" + table.a
    text = table.rename(columns=lambda name: f" {name.upper()}").to_csv(index=False, sep=";", decimal=",")
    (messy := cohort.with_name("messy.csv")).write_bytes(
        f"\ufeffStudy 7;;\n\n{text};;;\n".replace("\n", "\r\n").encode()
    )
    settings = STUDY | {"positive": "ill", "covariates": ["age"], "baselines": ["covariates"]}
    clean, saved = (train(path, tmp_path / path.stem, **settings) / "predictions.csv" for path in (cohort, messy))
    assert saved.read_bytes() == clean.read_bytes()


def test_a_diverged_run_gives_one_line_and_the_corrected_one_may_use_its_folder(cohort, tmp_path):
    with pytest.raises(SystemExit, match=r"\Aerror: training diverged.*\Z"):
        train(cohort, tmp_path / "out", **STUDY, model={"name": "mx_arm", "learning_rate": 1e20})
    assert (train(cohort, tmp_path / "out", **STUDY) / "predictions.csv").is_file()


def test_scoring_takes_a_gap_for_no_label_and_never_predicts_from_an_overflow(cohort, tmp_path):
    bundle = train(cohort, tmp_path / "out", **STUDY, cross_validate=False) / "bundle"
    edit(cohort, 0, label="n/a")
    assert list(infer(bundle, cohort, tmp_path / "new").label[:2]) == ["", "1"]
    np.save(cohort.parent / "a1.npy", np.full((10, 10), 3e38))
    with pytest.raises(SystemExit, match=r"line 3 \(sub-0001\)"):
        infer(bundle, cohort, tmp_path / "odd")


def test_a_row_of_gap_markers_lacks_the_view(tmp_path):
    cohort = matrix_cohort(tmp_path / "in", people=16, sex=["F", "M", "M"] * 5 + ["NA"])
    with pytest.raises(SystemExit, match=r"line 17 .*nothing for the view sex"):
        train(cohort, tmp_path / "out", "cross_view_gat", **QUICK, views={"sex": {"modality": "tabular"}})
