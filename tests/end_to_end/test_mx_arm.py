import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from monai.bundle import load
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tests.plugins.models.folds import estimator_of, visits_of
from tests.running import QUICK, fold_aucs, infer, matrix_cohort, matrix_views, noisy, read, train, write_matrices

from neurobraid.data import storage

STUDY = matrix_views("a", "b") | {"folds": "fold", "epochs": 2}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The first person lacks view b, and the second lacks the main view."""
    path = matrix_cohort(tmp_path_factory.mktemp("cohort"), fold=np.arange(40) // 20, age=np.arange(40) % 7)
    table = pd.read_csv(path)
    table.loc[0, "b"] = table.loc[1, "a"] = None
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(cohort, tmp_path_factory):
    return train(cohort, tmp_path_factory.mktemp("run"), **STUDY, covariates=["age"])


def own(output):
    return read(output / "predictions.csv").query("model == 'mx_arm'").reset_index(drop=True)


def test_a_run_writes_out_of_fold_predictions_for_every_row(run):
    predictions, splits = read(run / "predictions.csv"), read(run / "splits.csv")
    assert list(predictions) == ["subject", "model", "repeat", "fold", "label", "predicted", "p_0", "p_1"]
    assert list(predictions.model.unique()) == [
        *("mx_arm", "linear_a", "linear_b", "linear_all_views", "svm_a", "svm_all_views"),
        *("covariates", "linear_path", "network", "mx_arm_plus_covariates"),
    ]
    scored = predictions.groupby("model").subject.nunique()
    assert scored.pop("linear_b") == 38
    assert (scored == 39).all()
    assert len(predictions.merge(splits.query("role == 'test'"), on=["subject", "fold"])) == len(predictions)
    by_fold = [roc_auc_score(fold.label == "1", fold.p_1) for _, fold in own(run).groupby("fold")]
    assert fold_aucs(run)["mx_arm"] == pytest.approx(np.mean(by_fold))
    assert np.mean(by_fold) > 0.9


def test_someone_without_the_main_view_is_trained_on_and_reported(run):
    assert "train" in set(read(run / "splits.csv").query("subject == 'sub-0001'").role)
    assert "sub-0001" in (run / "report.html").read_text()


def test_the_explanation_finds_the_planted_edges(run):
    ranked = pd.read_csv(run / "explanations" / "edges.csv").head(4)
    assert set(ranked.name.str.findall(r"\d+").sum()) <= {"1", "2", "3", "4"}
    assert (ranked.slope > 0).all()


def test_tensorboard_has_every_panel_for_each_fold(run):
    assert {path.name for path in (run / "tensorboard").iterdir()} == {"fold0", "fold1", "final"}
    events = EventAccumulator(str(run / "tensorboard" / "fold1")).Reload()
    losses = {f"loss/{name}" for name in ("classification", "alignment", "reconstruction", "total")}
    assert losses | {"validation/auc", "learning_rate"} <= set(events.Tags()["scalars"])
    assert {"Expert weights/adapter layer 1", "Input beside reconstruction/b from a"} <= set(events.Tags()["images"])
    assert events.PluginTagToContent("hparams")
    points = pd.read_csv(next((run / "tensorboard" / "fold1").rglob("metadata.tsv")), sep="\t")
    assert set(points["view and class"]) == {"a, 0", "a, 1", "b, 0", "b, 1"}


def test_changing_a_test_folds_labels_changes_none_of_its_predictions(cohort, run, tmp_path):
    table = pd.read_csv(cohort)
    table.loc[table.fold == 1, "label"] = np.arange(20) % 4 // 2
    table.to_csv(changed := cohort.with_name("changed.csv"), index=False)
    again = train(changed, tmp_path, **STUDY, covariates=["age"])
    before, after = (read(path / "predictions.csv").drop(columns="label") for path in (run, again))
    pd.testing.assert_frame_equal(before.query("fold == '1'"), after.query("fold == '1'"), check_exact=True)
    assert not np.allclose(before.query("fold == '0'").p_1, after.query("fold == '0'").p_1)


def test_views_kept_on_disk_give_the_same_predictions(cohort, run, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "IN_MEMORY_VALUES", 10)
    pd.testing.assert_frame_equal(own(train(cohort, tmp_path, **STUDY, baselines=[])), own(run))


def test_a_moved_bundle_scores_new_people_from_the_main_view_alone_or_together(run, tmp_path, monkeypatch):
    bundle = shutil.copytree(run / "bundle", tmp_path / "moved here")
    table = pd.read_csv(matrix_cohort(tmp_path / "new", people=12, seed=1))
    table[["subject", "a"]].to_csv(tmp_path / "new" / "all.csv", index=False)
    table[["subject", "a"]][5:6].to_csv(tmp_path / "new" / "one.csv", index=False)
    monkeypatch.chdir(tmp_path / "new")

    together, alone = (infer(bundle, f"{name}.csv", tmp_path / name) for name in ("all", "one"))

    assert list(together) == ["subject", "predicted", "p_0", "p_1", "flags"]
    assert roc_auc_score(table.label, together.p_1) > 0.9
    assert alone.p_1[0] == pytest.approx(together.p_1[5], abs=1e-6)
    network = load("moved here", bundle_dir=tmp_path, workflow_type="inference", device="cpu")
    assert network({"a": torch.from_numpy(np.load("a5.npy"))[None]})[0, 1].item() == pytest.approx(
        alone.p_1[0], abs=1e-6
    )


def test_labels_make_an_external_validation_and_odd_inputs_are_flagged(run, tmp_path, capsys):
    new = matrix_cohort(tmp_path / "new", people=30, seed=2)
    np.save(tmp_path / "new" / "a3.npy", 10 * np.load(tmp_path / "new" / "a3.npy"))
    scored = infer(run / "bundle", new, tmp_path / "out")
    assert f"{roc_auc_score(scored.label == '1', scored.p_1):.3f}" in (tmp_path / "out" / "report.html").read_text()
    assert list(scored.subject[scored["flags"] != ""]) == ["sub-0003"]
    assert "(sub-0003): In the view" in capsys.readouterr().err


def test_a_bundle_follows_the_specification_and_names_nobody(run, cohort):
    files = {
        path.relative_to(run / "bundle").as_posix(): path for path in (run / "bundle").rglob("*") if path.is_file()
    }
    assert {"LICENSE", "configs/metadata.json", "configs/inference.json", "models/model.pt", "docs/README.md"} <= set(
        files
    )
    required = {
        "version",
        "monai_version",
        "pytorch_version",
        "numpy_version",
        "task",
        "authors",
        "network_data_format",
    }
    metadata = json.loads(files["configs/metadata.json"].read_text())
    assert required <= set(metadata)
    (given,), (scores,) = (metadata["network_data_format"][side].values() for side in ("inputs", "outputs"))
    assert (given["type"], given["num_channels"], given["spatial_shape"]) == ("image", 1, [10, 10])
    assert (scores["num_channels"], list(scores["channel_def"])) == (2, ["0", "1"])
    for path in files.values():
        assert b"sub-00" not in path.read_bytes()
        assert cohort.parents[1].name.encode() not in path.read_bytes()


def test_pretraining_carries_over_to_more_views_and_other_classes(tmp_path):
    network = {"model": {"name": "mx_arm", "linear_path": False, "learning_rate": 1e-9}, "cross_validate": False}
    first = train(matrix_cohort(tmp_path / "1"), tmp_path / "pre", **QUICK, **network, **matrix_views("a"), seed=5)
    second = matrix_cohort(tmp_path / "2", seed=1, label=np.arange(40) % 3)
    tuned = train(
        second, tmp_path / "tuned", **QUICK, **network, **matrix_views("a", "b"), init_from=str(first / "bundle")
    )
    before, after = (torch.load(path / "bundle/models/model.pt", weights_only=True) for path in (first, tuned))
    for name in ("project.weight", "adapter.0.experts.fingerprints.view_a"):
        torch.testing.assert_close(after[f"network.behind.network.{name}"], before[f"network.behind.network.{name}"])
    assert not torch.allclose(
        after["network.behind.network.centrings.0.mean"], before["network.behind.network.centrings.0.mean"]
    )
    with pytest.raises(SystemExit, match=r"line 2 \(sub-0000\): the bundle in \"init_from\" was trained on this scan"):
        train(
            tmp_path / "1/cohort.csv", tmp_path / "leak", **QUICK, **matrix_views("a"), init_from=str(tuned / "bundle")
        )
    with pytest.raises(SystemExit, match="Use the same model settings and number of regions"):
        train(
            matrix_cohort(tmp_path / "3", regions=8),
            tmp_path / "odd",
            **QUICK,
            **matrix_views("a"),
            init_from=str(first),
        )


def test_visits_three_classes_sites_and_one_split(tmp_path):
    random, person = np.random.default_rng(0), np.arange(90) // 2
    labels, site = person % 3, person % 2
    effects = [(slice(3 * number, 3 * number + 3), 3 * (labels == number)) for number in range(3)]
    cohort = write_matrices(
        tmp_path / "in",
        {"a": noisy(random, 9, *effects, (slice(0, 9), 5 * site))},
        subject=[f"{number:03}" for number in person],
        visit=np.arange(90) % 2,
        label=np.array(["None", "MCI", "AD"])[labels],
        site=site,
    )
    run = train(
        cohort, tmp_path / "out", **QUICK, **matrix_views("a"), split=[6, 1, 3], site="site", harmonise="combat"
    )
    predictions, splits = own(run), read(run / "splits.csv")
    assert (splits.groupby("subject").role.nunique() == 1).all()
    assert set(predictions) >= {"visit", "p_None", "p_MCI", "p_AD"}
    assert predictions.subject.str.len().eq(3).all()
    assert (predictions.label == predictions.predicted).mean() > 0.9


@pytest.mark.parametrize(
    ("over", "rows"),
    [(["table1"], {"mx_arm", "linear", "svm", "graph_network", "bert"}), (["paper", "table2"], 8)],
)
def test_the_papers_tables_come_from_shipped_configs(cohort, tmp_path, over, rows):
    predictions = read(train(cohort, tmp_path, over=over, **STUDY | {"epochs": 1}) / "predictions.csv")
    assert set(predictions.model) == rows if isinstance(rows, set) else predictions.model.nunique() == rows
    assert predictions.groupby("model").p_1.sum().is_unique


def test_a_model_brings_its_own_losses_and_ready_matrices_never_touch_the_atlas(cohort, tmp_path):
    run = train(
        cohort, tmp_path, **QUICK, **matrix_views("a"), model="bert", atlas="absent.nii.gz", exclude=["sub-0001"]
    )
    events = EventAccumulator(str(run / "tensorboard" / "final")).Reload()
    assert {tag for tag in events.Tags()["scalars"] if tag.startswith("loss/")} == {"loss/cross_entropy", "loss/total"}


def test_people_who_cannot_be_scored_do_not_move_the_threshold():
    labels = np.r_[np.arange(40) % 2, np.zeros(60)]
    views = {view: noisy(np.random.default_rng(0), 6, (slice(0, 3), labels)) for view in "ab"}
    known = visits_of(views, labels, {"a": torch.arange(100) < 40})
    assert estimator_of("mx_arm", known, use_network=False).fit(known).facts["threshold"] == pytest.approx(0.5)
