"""Each of MONAI's extension points has its effect."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.bundle import run
from tests.cohorts import MATRIX, NETWORK, RIDGE, connectomes, own, saved
from tests.running import config, read

import neurobraid
from neurobraid import InputError, Study
from neurobraid.data.views import View
from neurobraid.study.folds import FoldRunner

pytestmark = pytest.mark.usefixtures("no_figures")

SEEN = []


class Witness:
    """Records each trainer's optimiser and learning rates."""

    def __init__(self, tag=None):
        self.tag = tag

    def attach(self, engine):
        SEEN.append(found := {"optimizer": engine.optimizer, "rates": [], "tag": self.tag})
        engine.add_event_handler(
            Events.EPOCH_STARTED, lambda: found["rates"].append(engine.optimizer.param_groups[0]["lr"])
        )


@pytest.fixture(scope="module")
def plain():
    return own(Study(connectomes(), views=MATRIX, **NETWORK).run())


def test_a_study_file_sets_the_optimiser_the_scheduler_and_the_handlers(tmp_path, capsys):
    SEEN.clear()
    (tmp_path / "study.yaml").write_text(f"""
cohort: {saved(connectomes(), tmp_path / "in")}
views: {{fc: {{modality: matrix}}}}
model::linear_path: false
cross_validate: false
epochs: 3
rate: 1e-2
optimizer: {{_target_: torch.optim.SGD, _mode_: callable, lr: "$2 * @rate", momentum: 0.5}}
lr_scheduler: {{_target_: torch.optim.lr_scheduler.ExponentialLR, _mode_: callable, gamma: 0.5}}
handlers:
  - {{_target_: tests.framework.study.test_extensions.Witness, tag: "@epochs"}}
  - {{_target_: StatsHandler, name: training}}
""")
    run(config_file=[config(), str(tmp_path / "study.yaml")], output_dir=str(tmp_path / "out"))
    assert SEEN
    for found in SEEN:
        assert (type(found["optimizer"]), found["optimizer"].defaults["momentum"], found["tag"]) == (
            torch.optim.SGD,
            0.5,
            3,
        )
        assert found["rates"] == pytest.approx([0.02, 0.01, 0.005])


def test_components_refer_to_each_trainers_own_network_as_in_any_bundle(tmp_path):
    SEEN.clear()
    (tmp_path / "study.yaml").write_text(f"""
cohort: {saved(connectomes(), tmp_path / "in")}
first: [{{_target_: ScaleIntensity}}]
views: {{fc: {{modality: matrix, transform: "$@first + @first"}}}}
model: {{name: custom, network: {{_target_: FullyConnectedNet, in_channels: 64, hidden_channels: []}}}}
folds: 2
baselines: []
epochs: 9
optimizer: {{_target_: torch.optim.LBFGS, params: "$@network.parameters()", lr: 0.01, max_iter: 2}}
lr_scheduler: {{_target_: torch.optim.lr_scheduler.ExponentialLR, optimizer: "@optimizer", gamma: 0.5}}
handlers:
  - {{_target_: tests.framework.study.test_extensions.Witness}}
  - {{_target_: MetricLogger}}
  - {{_target_: EarlyStopHandler, patience: 1, score_function: "$lambda engine: -engine.state.epoch"}}
  - _target_: CheckpointSaver
    save_dir: "$@output_dir + '_kept/' + @trainer_name"
    save_dict: {{model: "@network"}}
    save_final: true
    final_filename: last.pt
""")
    run(config_file=[config(), str(tmp_path / "study.yaml")], output_dir=str(tmp_path / "out"))
    assert [found["rates"] for found in SEEN] == [[0.01, 0.005]] * 3
    kept = {path.parent.name: torch.load(path) for path in (tmp_path / "out_kept").rglob("last.pt")}
    assert sorted(kept) == ["final", "fold0", "fold1"]
    trained = neurobraid.load(tmp_path / "out").network.state_dict()
    torch.testing.assert_close(kept["final"], trained)


def test_from_python_they_may_be_objects(plain):
    SEEN.clear()
    found = Study(
        connectomes(), views=MATRIX, **NETWORK, optimizer=partial(torch.optim.SGD, lr=0.3), handlers=Witness()
    ).run()
    assert {each["rates"][0] for each in SEEN} == {0.3}
    assert not np.allclose(own(found), plain, atol=1e-3)


def test_augmentation_changes_training_alone_and_is_seeded(plain):
    views = {"fc": MATRIX["fc"] | {"augment": {"_target_": "RandGaussianNoise", "prob": 1, "std": 0.5}}}
    first, second = (own(Study(connectomes(), views=views, **NETWORK).run()) for _ in range(2))
    assert list(first) == list(second)
    assert not np.allclose(first, plain, atol=1e-4)
    predictor = Study(connectomes(), views=views, **NETWORK).fit()
    assert predictor.predict(connectomes(4, 1)).equals(predictor.predict(connectomes(4, 1)))


def test_a_transform_keys_the_cache_and_a_moved_bundle_applies_it(tmp_path, monkeypatch):
    reads, original = [], View.read
    monkeypatch.setattr(View, "read", lambda view, source: reads.append(source) or original(view, source))
    table, new = connectomes(), connectomes(6, 1)
    cohort = saved(table, tmp_path / "in")

    def fit(threshold):
        views = {"fc": MATRIX["fc"] | {"transform": [{"_target_": "ThresholdIntensity", "threshold": threshold}]}}
        return Study(cohort, views=views, **RIDGE, cache_dir=tmp_path / "cache").fit()

    counts = [(fit(threshold), len(reads)) for threshold in (0.1, 0.1, 0.2)]
    assert [count for _, count in counts] == [40, 40, 80]
    counts[-1][0].save(tmp_path / "bundle")
    moved = neurobraid.load(shutil.move(tmp_path / "bundle", tmp_path / "moved"))
    by_hand = [each.assign(fc=[np.where(matrix > 0.2, matrix, 0) for matrix in each.fc]) for each in (table, new)]
    expected = Study(by_hand[0], views=MATRIX, **RIDGE).fit().predict(by_hand[1])
    np.testing.assert_allclose(moved.predict(new).p_1, expected.p_1, atol=1e-5)


def test_any_network_trains_through_custom_and_its_bundle_reloads(tmp_path):
    layers = [{"_target_": "torch.nn.Flatten"}, {"_target_": "torch.nn.Linear", "in_features": 64, "out_features": 2}]
    network = {"_target_": "tests.framework.study.test_extensions.in_sequence", "_mode_": "callable", "layers": layers}
    model, new = {"name": "custom", "network": network, "learning_rate": 0.05}, connectomes(20, 1)
    fitted = Study(connectomes(), views=MATRIX, model=model, epochs=20).fit()
    fitted.save(tmp_path / "bundle")
    scored = neurobraid.load(tmp_path / "bundle").predict(new)
    assert (scored.predicted == scored.label).mean() > 0.85
    assert list(scored.p_1) == list(fitted.predict(new).p_1)


def in_sequence(layers):
    return torch.nn.Sequential(*layers)


def test_mlflows_own_client_reads_every_fold_back(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    def in_a_worker(*arguments):
        assert (output / "mlruns.db").is_file(), "Folds that run at once would each set up the database."
        return original(*arguments)

    original = FoldRunner.run
    monkeypatch.setattr(FoldRunner, "run", in_a_worker)
    cohort, output = str(saved(connectomes(), tmp_path / "in")), tmp_path / "2024 out"
    run(config_file=config(), cohort=cohort, output_dir=str(output), views=MATRIX, tracking="mlflow", **NETWORK)
    client = MlflowClient(f"sqlite:///{output / 'mlruns.db'}")
    runs = client.search_runs([client.get_experiment_by_name("monai_experiment").experiment_id])
    assert sorted(each.info.run_name for each in runs) == ["final", "fold0", "fold1"]
    for each in runs:
        assert (each.info.status, each.data.params["model.name"]) == ("FINISHED", "mx_arm")
        assert [metric.step for metric in client.get_metric_history(each.info.run_id, "loss/total")] == [1, 2]
    assert len(read(output / "predictions.csv")) == 40


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": {"_target_": "torch.optim.Adamm"}}, '"optimizer": "torch.optim.Adamm" cannot be made'),
        ({"optimizer": {"_target_": "torch.optim.SGD", "momentun": 1}}, "momentun"),
        ({"optimizer": "sgd"}, 'config with a "_target_"'),
        ({"lr_scheduler": {"_target_": "torch.optim.lr_scheduler.StepLR"}}, "step_size"),
        ({"views::fc::transform": {"_target_": "RandFlip"}}, 'Give it under "augment"'),
        ({"views::fc::transform": {"_target_": "ScaleIntensityd", "keys": "a"}}, "no array transform"),
        (
            {"views::fc::transform": {"_target_": "EnsureChannelFirst", "channel_dim": "no_channel"}},
            "which is no matrix",
        ),
        ({"views::fc::augment": {"_target_": "CenterSpatialCrop", "roi_size": 4}}, "changes the shape"),
        ({"views::fc::voxel_mm": 4}, "keeps a view as a volume"),
    ],
)
def test_a_faulty_component_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Study(connectomes(16), views=MATRIX, **NETWORK, **settings).run()


def test_search_chooses_inside_each_training_fold(tmp_path):
    table = connectomes(48, fold=np.arange(48) // 24)
    settings = NETWORK | {"views": MATRIX, "folds": "fold", "epochs": 6, "search": {"learning_rate": [1e-9, 1e-2]}}
    result = Study(table, **settings).run(tmp_path)
    tried = read(tmp_path / "search.csv")
    assert list(tried[tried.chosen].learning_rate) == [0.01] * 3
    assert json.loads((tmp_path / "bundle/models/manifest.json").read_text())["model"]["learning_rate"] == 0.01
    flipped = Study(table.assign(label=np.where(table.fold == 1, 1 - table.label, table.label)), **settings).run()
    before, after = (each.predictions.query("fold == '1'").p_1 for each in (result, flipped))
    assert list(before) == list(after)
    with pytest.raises(InputError, match='"search": unknown key "rate"'):
        Study(table, **settings | {"search": {"rate": [1]}}).run()
