import json
import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tests.framework.report.studies import VIEWS, awkward_study, scan, scoring, study

from neurobraid.contracts import Kind, Shape
from neurobraid.quality import Record
from neurobraid.report.methods import paragraphs
from neurobraid.report.participants import characteristics
from neurobraid.report.qc import write_qc
from neurobraid.report.scoring import write_scoring
from neurobraid.report.study import write_report
from neurobraid.results.metrics import summarise
from neurobraid.results.records import Insight, Scan

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def text_of(page):
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    text = " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())
    assert not re.search(r"\b(nan|inf|None)\b", text)
    return text


def report(findings, folder):
    metrics = summarise(findings)
    json.dumps(metrics, allow_nan=False)
    write_report(findings, metrics, folder)
    return text_of(folder / "report.html")


def test_explanations_find_the_planted_edge_and_feature_in_every_fold(tmp_path):
    text = report(study(views=VIEWS), tmp_path)
    kinds = ("region", "edge", "feature")
    table = pd.concat(pd.read_csv(tmp_path / f"explanations/{kind}s.csv").assign(kind=kind) for kind in kinds)
    first = table[table["rank"] == 1].set_index("kind")
    assert first.loc[["edge", "feature"], "name"].tolist() == ["r2 \N{EN DASH} r5", "age"]
    assert first.loc[["edge", "feature"], ["stability", "same_sign"]].eq(1).all(axis=None)
    assert set(table.query("kind == 'region' and rank <= 2")["name"]) == {"r2", "r5"}
    assert table["kind"].value_counts().to_dict() == {"edge": 66, "region": 12, "feature": 3}
    assert "r2 \N{EN DASH} r5" in text
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert {"roc", "calibration", "confusion", "edges-pet", "saliency-image", "embeddings-by-view"} <= drawn


def test_users_text_stays_text_in_the_page_the_figures_and_the_file_names(tmp_path):
    text = report(awkward_study(), tmp_path / "run")
    assert "<b>x</b>" in text
    assert "<b>x</b>" not in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert {path.parent.name for path in tmp_path.rglob("*.svg")} == {"figures"}
    words = {path.stem: list(ElementTree.parse(path).getroot().itertext()) for path in tmp_path.rglob("*.svg")}
    assert {"$1+1$", "<b>x</b>"} <= set(words["confusion"])
    assert "_x" in words["calibration"]
    assert not re.search(r'(^|,)"?=', (tmp_path / "run/explanations/edges.csv").read_text(encoding="utf-8"), re.M)


def test_the_methods_come_from_the_settings_and_name_no_folder(tmp_path):
    settings = {
        "cohort": "/home/ann/cohort.csv",
        "folds": "hospital",
        "init_from": "C:\\Users\\ann\\first",
        "views": {"pet": {"modality": "acme", "connectome": "kl", "reference": "/home/ann/pons.nii"}},
    }
    text = report(replace(study(), settings=settings), tmp_path)
    assert re.search(r"modality acme[^.]*Kullback-Leibler", text)
    assert 'the column "hospital"' in text
    assert "pons.nii" in text
    assert not re.search(r"\bann\b", text)


@pytest.mark.parametrize(
    ("facts", "said", "unsaid"),
    [
        ({"correction weight": 0, "epochs": 3}, "the linear path alone made the predictions", "above 0"),
        ({"correction weight": 1, "epochs": 3}, "classification loss (weight 1)", "alignment"),
        ({"correction weight": 0, "interaction terms": 1}, "need not be the network's", "added nothing"),
        ({"correction weight": 0}, "with no network", "loss"),
        ({"epochs": 3}, "AdamW", "linear path"),
    ],
)
def test_the_text_credits_the_parts_that_made_the_predictions(facts, said, unsaid):
    settings = {"losses": {"classification": 1.0, "alignment": 0}}
    findings = replace(study(20), insights=[Insight(0, fold, facts=facts) for fold in "01"], settings=settings)
    metrics = summarise(findings)
    text = " ".join([*metrics["cautions"], *paragraphs(findings, metrics)])
    assert said in text
    assert unsaid not in text


def test_clinical_features_and_their_gaps_are_described():
    table = pd.DataFrame({"mmse": [20, 30, 22, np.nan], "smoker": [1, 0, 1, 1]})
    findings = replace(study(4, folds=2, views={"clinical": VIEWS["clinical"]}), features={"clinical": table})
    rows = {row["title"]: row["cells"] for row in characteristics(findings)}
    assert rows["mmse, mean (SD)"][:2] == ["21 (1.41)", "30"]
    assert rows["smoker"] == ["2 (100%)", "1 (50%)", "3 (75%)"]
    assert "gaps in 1 visit were filled" in paragraphs(findings, summarise(findings))[0]


def one_split(findings, keep):
    return replace(findings, predictions=findings.predictions.query(keep))


def constant(findings):
    return replace(findings, predictions=findings.predictions.assign(p_control=0.5, p_disease=0.5, predicted="control"))


@pytest.mark.parametrize(
    ("findings", "sentence"),
    [
        (study(4, folds=2), "too few to judge"),
        (study(12, folds=6), "folds are pooled"),
        (study(9, classes=("a", "b", "c"), folds=3), "fewer than 5 people"),
        (one_split(study(), "fold == '0'"), "48 visits in the training and validation sets only"),
        (one_split(study(), "fold == '0' and label == 'control'"), "only one class"),
        (one_split(study(), "fold != '0' or label == 'control'"), "leaves out 1 of the 5 test folds"),
        (constant(study(views={"one": Shape(Kind.VECTOR, (2,))}, folds=1)), "not shown to be better than chance"),
        (replace(study(strengths={"braid": 9}), covariates=pd.DataFrame(index=range(60))), "No baseline"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_study_too_thin_for_a_statistic_gets_a_sentence(findings, sentence, tmp_path):
    assert sentence in report(findings, tmp_path)


def test_a_second_report_leaves_no_figure_of_the_first(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/stale.svg").touch()
    report(study(4, folds=2), tmp_path)
    assert not (tmp_path / "figures/stale.svg").exists()


def test_the_quality_page_puts_failures_then_the_worst_first(tmp_path):
    scans = [scan("fine"), scan("poor", coverage=0.5), scan("broken", failure="The file is empty.")]
    write_qc([*scans, Scan("plain", "", "table", Record())], tmp_path / "qc.html")
    text = text_of(tmp_path / "qc.html")
    assert text.index("broken") < text.index("poor") < text.index("fine")
    assert "Atlas coverage: 0.5 (expected: at least 0.9)" in text
    assert "plain" not in text


def test_the_one_scan_that_differs_from_a_uniform_cohort_comes_first(tmp_path):
    scans = [scan(f"same{number}", pictured=True) for number in range(8)]
    write_qc([*scans, scan("odd", coverage=0.92)], tmp_path / "qc.html")
    assert text_of(tmp_path / "qc.html").index("odd") < text_of(tmp_path / "qc.html").index("same")


def test_the_quality_page_stays_small_and_still_names_every_concern(tmp_path):
    fine, poor = scan("", pictured=True), scan("", coverage=0.5)
    scans = [replace(poor if number % 10 == 0 else fine, subject=f"s{number}x") for number in range(5000)]
    write_qc(scans, tmp_path / "qc.html")
    text = text_of(tmp_path / "qc.html")
    assert (tmp_path / "qc.html").stat().st_size < 35e6
    assert set(re.findall(r"s(\d+)x", text)) >= {str(number) for number in range(0, 5000, 10)}
    assert "are left out" in text


def test_one_patients_page_gives_the_probability_its_drivers_and_the_flag(tmp_path):
    one = scoring()
    write_scoring(one, tmp_path)
    text = text_of(tmp_path / "report.html")
    assert f"control , with a probability of {one.predictions['p_control'][0]:.0%}" in text
    assert "age clinical -0.800" in text  # It speaks for control, so against the disease.
    assert "6 standard deviations" in text
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_an_external_validation_leaves_out_seen_and_unlabelled_visits(tmp_path):
    scored = scoring(40, labelled=True, seen=6)
    scored.predictions.loc[37:, "label"] = ""
    write_scoring(scored, tmp_path)
    metrics, new = json.loads((tmp_path / "metrics.json").read_text()), scored.predictions[6:37]
    assert metrics["tested"]["people"] == 31
    assert metrics["models"]["braid"]["auc"]["value"] == pytest.approx(roc_auc_score(new["label"], new["p_disease"]))
    assert "6 visits the bundle was trained on" in text_of(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("scored", "sentence"),
    [
        (scoring(1, labelled=True), "only one class"),
        (scoring(2, labelled=True, seen=2), "no external validation"),
        (scoring(2, labelled=True, classes=("a", "b", "c")), "too few to judge"),
    ],
    ids=["one", "seen", "absent class"],
)
def test_too_few_labels_get_a_sentence(scored, sentence, tmp_path):
    write_scoring(scored, tmp_path)
    assert sentence in text_of(tmp_path / "report.html")


def test_swapped_labels_are_called_worse_than_chance(tmp_path):
    scored = scoring(40, labelled=True)
    scored.predictions["label"] = scored.predictions["label"].to_numpy()[::-1]
    write_scoring(scored, tmp_path)
    assert re.search("worse than chance.*may be swapped", text_of(tmp_path / "report.html"))


def test_a_blank_saliency_map_is_drawn(tmp_path):
    one = scoring()
    write_scoring(replace(one, cases=[replace(one.cases[0], saliency={"image": (np.zeros((8, 8)),) * 2})]), tmp_path)
    assert "Saliency in image" in text_of(tmp_path / "report.html")
