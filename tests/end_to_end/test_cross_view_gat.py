import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tests.running import QUICK, infer, read, train

from neurobraid_plugins.models import autoencoder

VIEWS = {"image": {"modality": "image", "size": 32}, "clinical": {"modality": "tabular", "columns": ["score", "hand"]}}
MODEL = {"name": "cross_view_gat", "encoder": "two_layer", "encoder_pixels": 32, "linear_path": False}
STUDY = {"bundle": "cross_view_gat", "views": VIEWS, "model": MODEL, "folds": "fold", "epochs": 15, "baselines": []}


def write_cohort(folder, people=48, seed=0):
    """Disease brightens the image's top left corner and raises ``score``."""
    folder.mkdir(exist_ok=True)
    random, labels = np.random.default_rng(seed), np.arange(people) % 2
    for row, label in enumerate(labels):
        pixels = random.normal(100, 10, (32, 32))
        pixels[4:14, 4:14] += 80 * label
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{row}.png")
    table = pd.DataFrame({"subject": range(people), "label": labels, "fold": np.arange(people) // 2 % 2})
    table["image"] = [f"{row}.png" for row in range(people)]
    table["score"], table["hand"] = random.normal(3 * labels), random.choice(["left", "right"], people)
    table.loc[2, "score"] = table.loc[3, "image"] = None
    table.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def run(cohort, tmp_path_factory):
    return train(cohort, tmp_path_factory.mktemp("run"), **STUDY)


def test_everyone_is_scored_and_tensorboard_shows_reconstructions_and_attention(run):
    predictions = read(run / "predictions.csv")
    assert len(predictions) == 48
    assert (predictions.label == predictions.predicted).mean() > 0.9
    tags = EventAccumulator(str(run / "tensorboard" / "fold0")).Reload().Tags()
    assert "Input beside reconstruction/image" in tags["images"]
    assert "Attention on similar patients/clinical" in tags["histograms"]
    assert {"loss/contrastive", "loss/diagonal", "autoencoder of image/error"} <= set(tags["scalars"])


def test_changing_a_test_folds_labels_changes_none_of_its_predictions(cohort, run, tmp_path):
    table = pd.read_csv(cohort)
    table.loc[table.fold == 1, "label"] = 1 - table.label
    table.to_csv(changed := cohort.with_name("changed.csv"), index=False)
    before, after = (
        read(path / "predictions.csv").query("fold == '1'") for path in (run, train(changed, tmp_path, **STUDY))
    )
    assert list(before.p_1) == list(after.p_1)


def test_a_patient_scores_the_same_alone_and_a_new_category_is_reported(run, tmp_path, capsys):
    table = pd.read_csv(write_cohort(tmp_path / "new", people=10, seed=1)).drop(columns="label")
    table.loc[5, "hand"] = "both"
    table.to_csv(tmp_path / "new/all.csv", index=False)
    table[5:6].to_csv(tmp_path / "new/one.csv", index=False)
    together, alone = (infer(run / "bundle", tmp_path / f"new/{name}.csv", tmp_path / name) for name in ("all", "one"))
    assert alone.p_1[0] == pytest.approx(together.p_1[5], abs=1e-5)
    assert (together.predicted == ["0", "1"] * 5).sum() >= 9
    assert "both" in capsys.readouterr().err


def test_a_table_that_lacks_a_trained_column_is_refused(run, tmp_path):
    path = write_cohort(tmp_path / "new", people=4)
    pd.read_csv(path).drop(columns="score").to_csv(path, index=False)
    with pytest.raises(SystemExit, match=r'error: view "clinical": .*"score"'):
        infer(run / "bundle", path, tmp_path / "out")


def test_no_patients_own_row_is_in_the_bundle(run, cohort):
    scores = pd.read_csv(cohort).score.dropna()
    stored = torch.load(run / "bundle/models/model.pt", weights_only=True)
    (prototypes,) = (tensor for name, tensor in stored.items() if name.endswith("view_clinical.prototypes"))
    assert 0 < len(prototypes) <= 48 // 5
    standard = ((scores - scores.mean()) / scores.std()).to_numpy()
    assert np.abs(prototypes[:, :1].numpy() - standard).min() > 1e-5


def test_saliency_finds_the_planted_corner(cohort, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr("neurobraid.report.study.write_report", lambda findings, *_: seen.append(findings))
    train(cohort, tmp_path, **STUDY | {"model": MODEL | {"linear_path": True, "use_network": False}})
    effects = seen[0].insights[0].effects
    assert effects["image"][0, 4:14, 4:14].mean() > 5 * effects["image"][0, 18:, 18:].mean()
    assert effects["clinical"].argmax() == 0


@pytest.fixture
def local_weights(tmp_path):
    """A ResNet18's weights, random in place of ImageNet's."""
    whole = autoencoder.resnet18(spatial_dims=2, n_input_channels=3, conv1_t_stride=2, bias_downsample=False)
    save_file(whole.state_dict(), tmp_path / "resnet.safetensors")
    return tmp_path / "resnet.safetensors"


def test_table_one_runs_and_a_bundle_carries_its_encoder(cohort, tmp_path, local_weights):
    settings = {"model::encoder_weights": str(local_weights), "model::encoder_pixels": 32, "folds": 2, "epochs": 1}
    run = train(cohort, tmp_path / "run", "cross_view_gat", ["paper", "table1"], views=VIEWS, **settings)
    assert read(run / "predictions.csv").model.nunique() == 8
    local_weights.unlink()
    assert len(infer(run / "bundle", cohort, tmp_path / "new")) == 48
    assert "resnet.safetensors" not in (run / "bundle/models/manifest.json").read_text()


def test_with_no_network_the_message_gives_both_ways_out(cohort, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    autoencoder._imagenet.cache_clear()
    with pytest.raises(SystemExit, match=r"encoder_weights FILE, or choose --model::encoder two_layer"):
        train(cohort, tmp_path, "cross_view_gat", views=VIEWS, **QUICK)


def test_two_images_contributions_differ_as_the_scores_do(run, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "neurobraid.study.scoring.write_scoring", lambda scoring, _: seen.extend(map(scoring.explain, (0, 1)))
    )
    table = pd.read_csv(path := write_cohort(tmp_path / "new", people=4, seed=1)).loc[[1, 1]]
    table.assign(subject=["ill", "well"], image=["1.png", "0.png"]).to_csv(path, index=False)
    scored = infer(run / "bundle", path, tmp_path / "out")
    log_odds, (ill, well) = np.log(scored.p_1 / scored.p_0), (case.contributions["image"].sum() for case in seen)
    assert [case.score for case in seen] == pytest.approx(list(log_odds), abs=1e-3)
    assert ill - well == pytest.approx(log_odds[0] - log_odds[1], abs=1e-3)
