import json
import pickle
import tempfile

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from monai.bundle import load as monai_load
from PIL import Image
from sklearn.metrics import roc_auc_score
from tests.cohorts import MATRIX, RIDGE, connectomes, features, own, saved
from tests.framework.testing.commands import neurobraid as command
from tests.running import infer, read

import neurobraid
from neurobraid import InputError, Study
from neurobraid.testing import example_cohort

pytestmark = pytest.mark.usefixtures("no_figures")


def test_without_a_folder_a_study_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEUROBRAID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = Study(connectomes(), views=MATRIX, **RIDGE).run()
    assert not list(tmp_path.iterdir())
    by_fold = [roc_auc_score(fold.label == "1", fold.p_1) for _, fold in result.predictions.groupby("fold")]
    assert result.metrics["models"]["linear"]["auc"]["value"] == pytest.approx(np.mean(by_fold))
    assert result.metrics["verdict"][:20] in result._repr_html_()


def test_a_result_equals_its_files_and_a_finished_run_gives_it_again(tmp_path):
    study = Study(saved(connectomes(), tmp_path / "in"), views=MATRIX, **RIDGE)
    first, again = (study.run(tmp_path / "run") for _ in range(2))
    assert first.metrics == again.metrics == json.loads((tmp_path / "run/metrics.json").read_text())
    pd.testing.assert_frame_equal(first.predictions, again.predictions, check_dtype=False)
    pd.testing.assert_frame_equal(first.predictions, read(tmp_path / "run/predictions.csv"), check_dtype=False)
    assert list(own(Study(connectomes(), views=MATRIX, **RIDGE).run())) == list(own(first))


def test_bad_input_is_an_input_error_and_never_an_exit():
    with pytest.raises(InputError, match=r'unknown key "epoch"\. Did you mean "epochs"'):
        Study(connectomes(), epoch=3)
    table = connectomes()
    table.at[4, "fc"] = np.eye(5)
    with pytest.raises(InputError, match=r'row 5 \(s0-4\), column "fc": its shape is 5 x 5'):
        Study(table, views=MATRIX, **RIDGE).run()
    with pytest.raises(InputError, match="not a trained bundle"):
        neurobraid.load("nowhere")


def test_the_model_picks_the_recipe():
    assert set(Study("a.csv").config.views) == {"pet", "bold", "asl"}
    assert set(Study("a.csv", model={"name": "cross_view_gat"}).config.views) == {"image", "clinical"}


def test_extract_takes_arrays_and_images(tmp_path):
    series = connectomes(2).bold[0]
    np.testing.assert_allclose(
        neurobraid.extract("bold", series, connectome="pearson"), np.corrcoef(series.T), atol=1e-5
    )
    example = example_cohort(tmp_path)
    image, settings = nib.load(example.scan), {"atlas": tmp_path / "atlas.nii.gz", "register": False}
    from_file = neurobraid.extract("pet", example.scan, **settings)
    np.testing.assert_allclose(neurobraid.extract("pet", image, **settings), from_file)
    doubled = nib.Nifti1Image(2 * image.get_fdata(), image.affine)
    np.testing.assert_allclose(neurobraid.extract("pet", doubled, **settings), 2 * from_file, rtol=1e-5)


def mixed_cohort(folder, seed):
    """One view of each kind, at two sites."""
    folder.mkdir()
    example, random = example_cohort(folder), np.random.default_rng(seed)
    table = connectomes(24, seed, site=np.arange(24) // 2 % 2, age=random.uniform(50, 80, 24).round())
    image = nib.load(example.scan)
    for row, label in enumerate(table.label):
        volume = np.abs(image.get_fdata()) * random.uniform(0.8, 1.2 + label, image.shape)
        nib.save(nib.Nifti1Image(volume.astype(np.float32), image.affine), folder / f"{row}.nii")
        Image.fromarray(random.integers(0, 150 + 100 * label, (32, 32), dtype=np.uint8)).save(folder / f"{row}.png")
    table["pet"], table["picture"] = ([f"{row}.{suffix}" for row in range(24)] for suffix in ("nii", "png"))
    table["score"] = random.normal(table.label).round(2)
    table.loc[3, "score"] = None
    return saved(table, folder)


PET = {"modality": "pet", "units": "suvr", "register": False}
KINDS = {
    "series": {"bold": {"modality": "bold", "connectome": "tangent"}},
    "matrix": MATRIX,
    "volume": {"pet": PET | {"connectome": "kl"}},
    "picture and table": {
        "picture": {"modality": "image", "size": 32},
        "clinical": {"modality": "tabular", "columns": ["score", "age"]},
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_to_a_score_agrees(kind, tmp_path):
    model = {"name": "cross_view_gat", "encoder": "two_layer", "encoder_pixels": 32} if "table" in kind else "mx_arm"
    settings = {"site": "site", "harmonise": "combat", "confounds": [] if "table" in kind else ["age"], "epochs": 1}
    cohort, new, bundle = mixed_cohort(tmp_path / "in", 0), mixed_cohort(tmp_path / "new", 1), tmp_path / "bundle"
    pd.read_csv(new).drop(columns="label")[:5].to_csv(new, index=False)
    fitted = Study(cohort, model=model, views=KINDS[kind], atlas=tmp_path / "in/atlas.nii.gz", **settings).fit()
    fitted.save(bundle)
    expected = fitted.predict(new).p_1.to_numpy()
    assert expected.std() > 1e-3

    assert command("predict", bundle, new, "-o", tmp_path / "command") == 0
    module = monai_load("bundle", bundle_dir=tmp_path, workflow_type="inference", device="cpu")
    with torch.no_grad():
        routes = [
            neurobraid.load(bundle).predict(new).p_1,
            pickle.loads(pickle.dumps(fitted)).predict(new).p_1,
            read(tmp_path / "command/predictions.csv").p_1,
            infer(bundle, new, tmp_path / "monai").p_1,
            module(module.extract(new))[:, 1],
        ]
    for found in routes:
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_module_refuses_inputs_that_would_give_another_answer():
    table = connectomes(site=np.arange(40) // 20)
    tangent = Study(table, views=KINDS["series"], **RIDGE).fit()
    with pytest.raises(InputError, match="built with pearson, but the bundle uses tangent"):
        tangent({"bold": neurobraid.extract("bold", table.bold[0], connectome="pearson")[None]})
    harmonised = Study(table, views=MATRIX, site="site", harmonise="combat", **RIDGE).fit()
    with pytest.raises(InputError, match="also needs site"):
        harmonised({"fc": torch.tensor(table.fc[0])[None]})


def test_shuffled_labels_go_through_a_whole_study_to_chance():
    table, views = features(80, count=40, effect=3)
    results = [
        Study(table.assign(label=np.random.default_rng(seed).permutation(table.label)), views=views, **RIDGE).run()
        for seed in range(12)
    ]
    assert np.mean([result.metrics["models"]["linear"]["auc"]["value"] for result in results]) == pytest.approx(
        0.5, abs=0.06
    )
    assert sum(result.metrics["outcome"] == "chance" for result in results) >= 11
    assert Study(table, views=views, **RIDGE).run().metrics["outcome"] == "above_chance"


def test_a_fault_that_every_visit_shares_is_said_once():
    table = connectomes().assign(fc=lambda table: [matrix[:, :5] for matrix in table.fc])
    with pytest.raises(InputError, match=r'column "fc", all 40 visits') as raised:
        Study(table, views=MATRIX, **RIDGE).run()
    assert len(raised.value.lines) == 1
