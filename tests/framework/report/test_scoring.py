import base64
import io
import re
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from tests.framework.report.studies import VIEWS, atlas, case, scoring, text_of

from neurobraid import extract, quality
from neurobraid.contracts import Kind, Shape
from neurobraid.report.records import Scan
from neurobraid.report.scoring import write_scoring
from neurobraid.simulation.dat import simulate_scan

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def page(scored, folder):
    write_scoring(scored, folder)
    return text_of(folder / "report.html")


def with_probability(p, **changes):
    one = scoring()
    predicted = "disease" if p > changes.get("threshold", 0.5) else "control"
    return replace(
        one, predictions=one.predictions.assign(p_control=1 - p, p_disease=p, predicted=predicted), **changes
    )


def test_one_patient_gets_their_values_against_the_training_range_and_the_flag(tmp_path):
    text = page(scoring(), tmp_path)
    assert "age clinical 95.0 above the range 55.2 to 84.6 +0.80" in text
    assert "Imputed with the training mean: mmse." in text
    assert "6 standard deviations" in text
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_printed_contributions_add_up_to_the_printed_score(tmp_path):
    write_scoring(scoring(), tmp_path)
    table = (tmp_path / "report.html").read_text().partition("What drove it")[2].partition("</table>")[0]
    column = re.findall(r'data-name="Contribution">(?:<span.*?</span></span>)?\s*([^<]+)', table)
    *parts, total = (float(text.replace("\N{MINUS SIGN}", "-")) for text in column)
    assert len(parts) == 10
    assert sum(parts) == pytest.approx(total) == pytest.approx(case().score, abs=5e-3)
    assert "8 other inputs and interactions between inputs" in table


@pytest.mark.parametrize(("cells", "said"), [({"sex": "female"}, "female"), ({}, "not male")])
def test_a_woman_is_not_driven_by_being_male(cells, said, tmp_path):
    text = page(replace(scoring(), explain=lambda row: replace(case(), cells=cells)), tmp_path)
    assert f"sex clinical {said} \N{MINUS SIGN}0.40" in text
    assert "sex=male" not in text


def test_no_probability_is_certain_and_the_validated_figures_stand_beside_it(tmp_path):
    one = with_probability(1.0)
    text = page(one, tmp_path)
    assert "Probability > 99%" in text
    assert not re.search(r"\b(100|0)%", text)
    assert f"a sensitivity of {one.internal['measures']['sensitivity']['value']:.2f} (95% CI" in text


@pytest.mark.parametrize(
    ("p", "threshold", "close"), [(0.55, 0.5, True), (0.7, 0.5, False), (0.5, 0.2, False), (0.15, 0.2, True)]
)
def test_a_result_near_the_threshold_is_too_close_to_call(p, threshold, close, tmp_path):
    assert ("Too close to call" in page(with_probability(p, threshold=threshold), tmp_path)) == close


def test_among_three_classes_the_score_is_not_called_log_odds_and_each_class_has_its_figures(tmp_path):
    one = scoring(classes=("CN", "MCI", "AD"))
    name, figure = one.predictions["predicted"][0], {"value": 0.31, "low": None, "high": None}
    by_class = {name: dict.fromkeys(("sensitivity", "specificity", "pooled_auc"), figure)}
    text = page(replace(one, internal=one.internal | {"by_class": by_class}), tmp_path)
    assert f"log ratio of {name} to the other classes" in text
    assert "log-odds" not in text
    assert f"a specificity of 0.31 and an AUC of 0.31 for {name} against the other classes" in text


@pytest.mark.parametrize(("outcome", "flagged"), [("chance", True), ("no_better", False)])
def test_a_patient_is_told_of_a_model_that_did_not_beat_chance(outcome, flagged, tmp_path):
    one = scoring()
    assert ("may be noise" in page(replace(one, internal=one.internal | {"outcome": outcome}), tmp_path)) == flagged


def test_a_left_region_is_drawn_on_the_left_side_alone(tmp_path):
    contributions = np.zeros((12, 12))
    contributions[2, 2] = 1
    one = replace(
        scoring(), atlases={"pet": atlas()}, explain=lambda row: replace(case(), contributions={"pet": contributions})
    )
    write_scoring(one, tmp_path)
    views = dict(re.findall(r'<use href="#brain-(\w)"/>(.*?)</svg>', (tmp_path / "report.html").read_text(), re.S))
    assert [">1</text>" in views[view] for view in "lrz"] == [True, False, True]
    assert float(re.search(r'<text x="([^"]+)" y="[^"]+">1<', views["z"])[1]) == atlas().centroids[2, 0] < 0


@pytest.mark.parametrize("sides", [("R", "L"), ("L", "R")])
def test_a_deficit_on_the_patients_left_is_on_the_left_of_both_pictures(sides, tmp_path):
    left = np.zeros((1, 16, 16))
    left[..., slice(0, 6) if sides[0] == "L" else slice(10, 16)] = 1
    explained = replace(case(), contributions={"dat": left}, values={"dat": 1 - left})
    views = {"dat": Shape(Kind.IMAGE, (1, 16, 16), sides=sides)}
    text = page(replace(scoring(), views=views, explain=lambda row: explained), tmp_path)
    urls = re.findall(r'base64,([^"]+)" alt="(?:The image|Its)', (tmp_path / "report.html").read_text())
    plain, tinted = (np.asarray(Image.open(io.BytesIO(base64.b64decode(url))), float)[128] for url in urls)
    assert plain[30].mean() < 50 < 200 < plain[-30].mean()
    assert np.ptp(tinted[30]) > 100 > 10 > np.ptp(tinted[-30])
    assert "L The image R L Its contributions R" in text


def test_a_number_gets_its_interval(tmp_path):
    one = scoring(task="regression")
    row = one.predictions.iloc[0]
    assert f"Predicted age {row.predicted:.1f} 90% interval {row.low:.1f} to {row.high:.1f}" in page(one, tmp_path)


def test_a_patient_gets_their_survival_curve(tmp_path):
    one = scoring(task="survival")
    chance = np.exp(-np.exp(one.predictions["predicted"][0]) * 10 / 20)
    assert f"10 {chance:.0%} {np.exp(-0.5):.0%}" in page(one, tmp_path)
    assert (tmp_path / "report.html").read_text().count("<polyline") == 2


def test_an_external_validation_is_set_beside_the_internal_one(tmp_path):
    scored = scoring(80, known=True, seen=6, strength=0.4, views={"clinical": VIEWS["clinical"]})
    text = page(scored, tmp_path)
    outside, inside = scored.validation.metrics["models"]["braid"]["auc"], scored.internal["measures"]["auc"]
    assert "AUC " + " ".join("{value:.3f} {low:.3f} to {high:.3f}".format(**one) for one in (outside, inside)) in text
    for part in ("Characteristics", "Results by sex", "Calibration slope", "clearly worse here", "People 37 37 74"):
        assert part in text


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"visits": 1}, "only one class"),
        ({"visits": 2, "seen": 2}, "no external validation"),
        ({"visits": 2, "classes": ("a", "b", "c")}, "too few"),
        ({"visits": 1, "task": "regression"}, "too few"),
        ({"visits": 1, "task": "survival"}, "External validation"),
    ],
    ids=str,
)
def test_too_few_labels_get_a_sentence(options, sentence, tmp_path):
    assert sentence in page(scoring(known=True, **options), tmp_path)


def test_a_blank_saliency_map_and_a_bundle_with_no_cross_validation_are_shown(tmp_path):
    blank = replace(case(), contributions={"image": np.zeros((1, 8, 8))})
    text = page(replace(scoring(), explain=lambda row: blank, internal=None), tmp_path)
    assert "Saliency in image" in text
    assert "cannot say how often it errs" in text


def test_a_notice_about_the_bundle_is_given_once_above_all_visits(tmp_path):
    text = page(replace(scoring(3), notices=["Train it again."]), tmp_path)
    assert text.count("Train it again.") == 1
    assert text.index("Train it again.") < text.index("s000")


def test_a_left_dat_deficit_is_on_one_side_in_the_slab_and_in_the_labelled_picture_below_it(tmp_path):
    counts, affine = simulate_scan(np.array([4, 1, 4, 0.5, 4, 0.5]), np.random.default_rng(0))
    nib.save(nib.Nifti1Image(counts.astype(np.float32), affine), tmp_path / "scan.nii")
    with quality.recording() as record:
        slab = extract("spect", tmp_path / "scan.nii")
    shape = Shape(Kind.IMAGE, tuple(slab.shape), sides=slab.meta["sides"], regions=slab.meta["regions"])
    explained = replace(case(), contributions={"dat": slab.numpy()}, values={"dat": slab.numpy()})
    scans = [[Scan("s000", "", "dat", record)]]
    text = page(replace(scoring(), views={"dat": shape}, scans=scans, explain=lambda row: explained), tmp_path)
    urls = re.findall(r'base64,([^"]+)" alt="The (?:image|scan)', (tmp_path / "report.html").read_text())
    assert len(urls) == 2
    for url in urls:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(url))).convert("L"), float)
        axial = pixels[20:, : len(pixels)]  # Below the letters. The labelled picture's first panel is the axial one.
        assert np.nonzero(axial > 0.8 * axial.max())[1].mean() > len(pixels) / 2
    assert text.index("Right anterior putamen") < text.index("Left anterior putamen")
