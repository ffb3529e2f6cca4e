"""The checks that MONAI's model zoo makes of a bundle."""

import json

import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow, run, verify_net_in_out
from tests.cohorts import MATRIX, connectomes, saved

from neurobraid import Study


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    table = connectomes(site=["north"] * 20 + ["south"] * 20)
    table["label"] = (table.site == "south").astype(int).where(table.index % 10 > 0, table.label)
    Study(table, views=MATRIX, site="site", baselines=[], folds=2, epochs=1).run(folder)
    return folder / "bundle"


@pytest.mark.parametrize("config", ["inference.json", "evaluate.json"])
def test_no_property_is_missing(bundle, config):
    workflow = ConfigWorkflow(str(bundle / "configs" / config), workflow_type="infer")
    workflow.initialize()
    assert workflow.check_properties() == []
    assert workflow.network_def.bundle.manifest.people == 40


def test_a_plain_parser_builds_the_network_that_the_metadata_describes(bundle):
    parser = ConfigParser()
    parser.read_config(bundle / "configs/inference.json")
    parser["bundle_root"] = str(bundle)
    network, metadata = (
        parser.get_parsed_content("network_def"),
        json.loads((bundle / "configs/metadata.json").read_text()),
    )
    network.load_state_dict(torch.load(bundle / "models/model.pt", weights_only=True))
    inputs = metadata["network_data_format"]["inputs"]
    assert network(
        {name: torch.rand(3, one["num_channels"], *one["spatial_shape"]) for name, one in inputs.items()}
    ).shape == (3, 2)
    assert metadata["schema"].endswith(".json")
    files = {"meta_file": str(bundle / "configs/metadata.json"), "config_file": str(bundle / "configs/inference.json")}
    verify_net_in_out("network_def", **files, bundle_root=str(bundle))


def test_a_parser_with_no_root_does_not_borrow_that_of_another_workflow(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workflow, parser = ConfigWorkflow(str(bundle / "configs/inference.json")), ConfigParser()
    parser.read_config(workflow.config_root_path / "inference.json")
    with pytest.raises(RuntimeError) as raised:
        parser.get_parsed_content("network_def")
    assert "not a trained bundle" in str(raised.value.__cause__)


def test_evaluate_needs_labels(bundle, tmp_path):
    table, config = connectomes(20, 1), str(bundle / "configs/evaluate.json")
    run(config_file=config, cohort=str(saved(table, tmp_path / "with")), output_dir=str(tmp_path / "a"))
    assert json.loads((tmp_path / "a/metrics.json").read_text())["tested"]["people"] == 20
    with pytest.raises(SystemExit, match="no labelled visit"):
        run(
            config_file=config,
            cohort=str(saved(table.drop(columns="label"), tmp_path / "no")),
            output_dir=str(tmp_path / "b"),
        )


def test_the_model_card_carries_every_caution_and_says_what_predicts(bundle):
    cautions = json.loads((bundle.parent / "metrics.json").read_text())["cautions"]
    card = (bundle / "docs/README.md").read_text().replace("\\", "")
    assert any("site" in caution.lower() for caution in cautions)
    assert all(caution in card for caution in cautions)
    predicts_with = json.loads((bundle / "models/manifest.json").read_text())["predicts_with"]
    assert predicts_with
    assert predicts_with in card.split("\n")[2]
