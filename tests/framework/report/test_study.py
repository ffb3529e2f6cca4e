import base64
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from tests.framework.report.studies import VIEWS, atlas, awkward_study, scan, study, text_of, with_panels

from neurobraid.contracts import Kind, Shape
from neurobraid.imaging import template_grid
from neurobraid.report.citations import cite, reference
from neurobraid.report.curves import performance_figures
from neurobraid.report.explanations import explanations
from neurobraid.report.gallery import Gallery
from neurobraid.report.methods import methods
from neurobraid.report.panels import inside_the_model
from neurobraid.report.participants import participants
from neurobraid.report.plotting import drawing
from neurobraid.report.provenance import provenance
from neurobraid.report.study import write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def report(result, folder):
    write_report(result, folder)
    return text_of(folder / "report.html")


def section(blocks, result, folder):
    """The text of one section alone, which is quicker to draw than a report."""
    with drawing():
        (folder / "part.html").write_text("<body>" + "".join(blocks(Gallery(folder), result)), encoding="utf-8")
    return text_of(folder / "part.html")


def words_in(svg):
    return list(ElementTree.parse(svg).getroot().itertext())


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A folder that held a user's own figure, and the result whose report was then written there."""
    folder = tmp_path_factory.mktemp("report")
    (folder / "figures").mkdir()
    (folder / "figures/mine.svg").write_text("mine")
    result = replace(with_panels(study(views=VIEWS)), atlases={"pet": atlas()})
    write_report(result, folder)
    return folder, result


def test_a_users_own_figure_survives(full):
    assert (full[0] / "figures/mine.svg").read_text() == "mine"


def test_every_figure_is_numbered_in_order_and_linked_in_three_formats(full):
    folder, page = full[0], (full[0] / "report.html").read_text(encoding="utf-8")
    stems = re.findall(r'href="(figures/[^"]+)\.svg"', page)
    assert {"roc", "calibration", "brain-pet", "saliency-image", "embeddings-by-view"} <= {stem[8:] for stem in stems}
    assert re.findall(r"<b>Figure (\d+)\.", page) == [str(number + 1) for number in range(len(stems))]
    assert re.findall(r"<b>Table (\d+)\.", page) == [str(number + 1) for number in range(page.count(">CSV<"))]
    for stem in stems:
        assert (folder / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert Image.open(folder / f"{stem}.png").info["dpi"] == pytest.approx((300, 300), abs=0.1)
    addresses = set(re.findall(r'<a href="([^"#]+)"', page))
    assert {address for address in addresses if not (folder / address).is_file()} == {"qc.html"}


def test_a_table_is_saved_unrounded_with_both_definitions_of_the_auc(full):
    folder, result = full
    table, own = (
        pd.read_csv(folder / "tables/by-sex.csv", index_col="sex"),
        result.predictions.query("model == 'braid'"),
    )
    women = own[(result.covariates["sex"] == "F").to_numpy()]
    by_fold = [roc_auc_score(rows["label"], rows["p_disease"]) for _, rows in own.groupby("fold")]
    assert table.loc["F", "AUC, pooled"] == pytest.approx(roc_auc_score(women["label"], women["p_disease"]))
    assert table.loc["All", "AUC, mean over folds"] == pytest.approx(np.mean(by_fold))


def test_explanations_find_the_planted_edge_and_feature_in_every_fold(full):
    regions, edges, features = (
        pd.read_csv(full[0] / f"explanations/{kind}.csv") for kind in ("regions", "edges", "features")
    )
    assert (edges["name"][0], features["name"][0]) == ("r2 \N{EN DASH} r5", "age")
    assert edges.loc[0, ["stability", "same_sign"]].eq(1).all()
    assert set(regions["name"][:2]) == {"r2", "r5"}
    assert regions.set_index("name").loc["r2", ["x", "y", "z"]].tolist() == [-20, -17, -1]
    assert (len(regions), len(edges), len(features)) == (12, 66, 3)


def test_the_effect_map_holds_each_regions_effect_where_the_region_is(full):
    image, regions = (
        nib.load(full[0] / "explanations/effect-pet.nii.gz"),
        pd.read_csv(full[0] / "explanations/regions.csv"),
    )
    voxels = np.rint(nib.affines.apply_affine(np.linalg.inv(image.affine), regions[["x", "y", "z"]])).astype(int)
    np.testing.assert_allclose(image.get_fdata()[tuple(voxels.T)], regions["effect"], rtol=1e-6)


def test_each_member_of_a_stack_has_its_score_and_weight(full):
    table = pd.read_csv(full[0] / "tables/members.csv", index_col="Member")
    assert table.loc["network", ["Held-out AUC", "Weight"]].tolist() == pytest.approx([0.7, 0.25])


def test_no_direction_is_claimed_where_one_fold_disagrees(tmp_path):
    result = study(views={"clinical": VIEWS["clinical"]})
    assert re.search(r"1\. age [\d.]+ speaks for disease", section(explanations, result, tmp_path))
    result.insights[0].directions["clinical"][1] = -0.01
    assert re.search(r"1\. age [\d.]+ folds disagree", section(explanations, result, tmp_path))


@pytest.mark.parametrize(("sides", "on_the_left"), [(("R", "L"), False), (("L", "R"), True)])
def test_saliency_has_the_patients_left_on_the_left_and_ranks_named_regions(sides, on_the_left, tmp_path):
    """The planted pixel is in the image's second column."""
    regions = {"names": [f"putamen {side}" for side in sides], "labels": [[1] * 4 + [2] * 4] * 8}
    text = section(
        explanations, study(views={"dat": Shape(Kind.IMAGE, (1, 8, 8), sides=sides, regions=regions)}), tmp_path
    )
    assert f"1. putamen {sides[0]}" in text
    pixels = np.asarray(Image.open(tmp_path / "figures/saliency-dat.png").convert("RGB"), int)[:, :1000]
    columns = np.nonzero((pixels[..., 0] > 200) & (pixels[..., 1] > 200) & (pixels[..., 2] < 60))[1]
    assert (columns.mean() < 500) == on_the_left
    marks = dict(re.findall(r'x="([\d.]+)"[^>]*>([LR])</text>', (tmp_path / "figures/saliency-dat.svg").read_text()))
    assert [marks[x] for x in sorted(marks, key=float)] == ["L", "R"]


def test_a_volume_is_explained_in_mni_space_by_slices_and_named_regions(tmp_path):
    size, affine = template_grid(6)
    result = study(views={"t1": Shape(Kind.VOLUME, (1, *size), affine=np.asarray(affine).tolist())})
    text = section(explanations, replace(result, atlases={"t1": atlas()}), tmp_path)
    image = nib.load(tmp_path / "explanations/effect-t1.nii.gz")
    peak = nib.affines.apply_affine(image.affine, np.unravel_index(image.get_fdata().argmax(), size))
    assert peak == pytest.approx([-20, 5, 30], abs=3)
    assert "1. r5 \N{MINUS SIGN}20, 23, 31" in text
    assert f"z = {peak[2]:.0f} mm" in words_in(tmp_path / "figures/slices-t1.svg")
    layers = re.findall(r"base64,\s*([^\"]+)", (tmp_path / "figures/slices-t1.svg").read_text())[:6]
    pixels = sum(np.asarray(Image.open(io.BytesIO(base64.b64decode(layer))), int) for layer in layers)
    assert (pixels[..., 0] - pixels[..., 2]).sum(axis=0).argmax() < size[0] / 2


def test_users_text_stays_text_in_the_page_the_figures_and_the_file_names(tmp_path):
    text = report(awkward_study(), tmp_path / "run")
    assert "<b>x</b>" in text
    assert "<b>x</b>" not in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert {path.parent.name for path in tmp_path.rglob("*.svg")} == {"figures"}
    assert {"$1+1$", "<b>x</b>"} <= set(words_in(tmp_path / "run/figures/confusion.svg"))
    assert "_x" in words_in(tmp_path / "run/figures/calibration.svg")
    for table in tmp_path.rglob("*.csv"):
        assert not re.search(r'(^|,)"?=', table.read_text(encoding="utf-8"), re.M)


def test_the_methods_cite_their_sources_and_hold_no_code_name_log_line_or_folder(tmp_path):
    settings = {
        "folds": "hospital",
        "atlas": ["schaefer100", "/home/ann/nuclei.nii"],
        "init_from": "C:\\Users\\ann\\first",
        "losses": {"cross_entropy": 1.0, "alignment": 0},
        "views": {"pet": {"modality": "bold", "reference": "/home/ann/pons.nii"}},
    }
    read = scan("s000")
    read.record.atlas_space = "MNI152NLin6Asym"
    entry = '@article{acme, author={M{\\"u}ller, A. and Roe, B.}, title={On {PET}}, journal={Scans}, year=2001}'
    result = study(views={"pet": VIEWS["pet"]}, strengths={"mx_arm": 1, "linear_pet": 1})
    result = replace(
        result, settings=settings, scans=[read], methods={"pet": "It was read [@acme]."}, citations={"acme": entry}
    )
    section(methods, result, tmp_path)
    text, entries = ((tmp_path / name).read_text(encoding="utf-8") for name in ("methods.txt", "references.bib"))
    for said in (
        "It was read (Müller and Roe, 2001).",
        "100 cortical parcels (Schaefer et al., 2018)",
        "cross entropy loss",
    ):
        assert said in text
    assert not re.search(r"_|\[@|\bann\b|decayed|alignment", text)
    assert entry in entries
    assert entries.count("@") == len(text.partition("References")[2].strip().splitlines())
    listed = section(provenance, result, tmp_path)
    assert "pons.nii" in listed
    assert not re.search(r"\bann\b", listed)


def test_the_methods_define_the_effects_only_where_there_are_some(tmp_path):
    assert "gradient" not in section(methods, study(), tmp_path)
    text = section(methods, study(task="survival", views={"clinical": VIEWS["clinical"]}), tmp_path)
    assert "gradient of the log hazard" in text
    assert "connectome" not in text


def test_an_atlas_that_no_scan_met_is_not_in_the_methods(tmp_path):
    assert "Schaefer" not in section(methods, replace(study(), settings={"atlas": "schaefer400"}), tmp_path)


def test_a_bracket_of_a_users_own_is_no_citation():
    assert cite(["The class [@home]."], {}) == (["The class [@home]."], {})
    entry = cite(["[@holm1979]"], {})[1]["holm1979"]
    assert reference(entry).startswith("Holm S (1979). A simple sequentially rejective multiple test procedure.")


def test_a_reference_lists_its_authors():
    entries = cite(["[@delong1988; @cardoso2022]"], {})[1]
    assert reference(entries["delong1988"]).startswith("DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Comparing")
    assert reference(entries["cardoso2022"]).startswith("Cardoso MJ, Li W, Brown R, et al. (2022). MONAI")
    assert cite(["[@x]"], {"x": "@misc{x, key={MX-ARM}, year={2024}}"})[0] == ["(MX-ARM, 2024)"]


def test_values_that_differ_only_by_rounding_get_no_histogram(tmp_path):
    result = study(views={"clinical": VIEWS["clinical"]})
    result.insights[0].distributions["Attention"] = np.array([2 / 3, 2 / 3 + 6e-8])
    assert "Attention. Every value was 0.667." in section(inside_the_model, result, tmp_path)


def test_one_long_survivor_does_not_squeeze_the_kaplan_meier_curves(tmp_path):
    result = study(task="survival", strengths={"braid": 1.5})
    longest = result.visits["label"].idxmax()
    result.visits.loc[longest, "label"] = result.predictions.loc[longest, "label"] = 100_000
    assert "The axis ends where fewer than 5%" in section(performance_figures, result, tmp_path)
    numbers = re.findall(r">(\d+)</text>", (tmp_path / "figures/kaplan-meier.svg").read_text(encoding="utf-8"))
    assert max(map(int, numbers)) < 200


def test_clinical_features_and_their_gaps_are_described_with_even_rounding(tmp_path):
    table = pd.DataFrame({"mmse": [20, 30, 22, np.nan], "smoker": [1, 0, 1, 1]})
    result = replace(study(4, folds=2, views={"clinical": VIEWS["clinical"]}), features={"clinical": table})
    text = section(participants, result, tmp_path)
    assert "mmse, mean (SD) 21.0 (1.4) 30.0 24.0 (5.3)" in text
    assert "smoker 2 (100%) 1 (50%) 3 (75%)" in text
    assert "gaps in 1 visit were filled" in section(methods, result, tmp_path)


@pytest.mark.parametrize(
    ("task", "figures"),
    [
        ("regression", {"predicted-against-true", "residuals", "intervals"}),
        ("survival", {"kaplan-meier", "time-auc", "brier"}),
    ],
)
def test_each_task_gets_its_own_figures_and_words(task, figures, tmp_path):
    result = study(task=task, views={"clinical": VIEWS["clinical"]})
    text = report(replace(result, permutations=(0.7, np.linspace(0.4, 0.6, 19), "the model")), tmp_path)
    assert figures | {"permutations"} <= {path.stem for path in tmp_path.glob("figures/*.svg")}
    assert "19 permutations: p = 0.050" in text
    assert not re.search("log-odds|Sensitivity|positive class", text)


def only(result, rows):
    return replace(result, predictions=result.predictions.query(rows))


def constant(result):
    return replace(result, predictions=result.predictions.assign(p_control=0.5, p_disease=0.5, predicted="control"))


@pytest.mark.parametrize(
    ("result", "sentence"),
    [
        (study(9, classes=("a", "b", "c"), folds=3), "fewer than 5 people"),
        (only(study(), "fold == '0' and label == 'control'"), "54 visits in the training and validation sets only"),
        (constant(study(views={"one": Shape(Kind.VECTOR, (2,))}, folds=1)), "what follows may be noise"),
        (study(4, task="regression", folds=2), "too few"),
        (study(4, task="survival", folds=2), "too few"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_study_too_thin_for_a_statistic_gets_a_sentence(result, sentence, tmp_path):
    assert sentence in report(result, tmp_path)


def test_confounds_and_added_value_get_their_tables(tmp_path):
    result = study(strengths={"braid": 1, "braid_unadjusted": 1.5, "braid_plus_covariates": 1.2, "covariates": 0.5})
    own, unadjusted, addition, alone = result.rows
    rows = [
        own,
        replace(unadjusted, role="ablation"),
        replace(addition, role="addition", scored_on=("pet", "covariates"), needs_more=True),
        replace(alone, scored_on=("covariates",), needs_more=True),
    ]
    result = replace(result, rows=rows, confounds=result.covariates[["age"]], settings={"confounds": ["age"]})
    text, aucs = report(result, tmp_path), {name: row["auc"]["value"] for name, row in result.metrics["models"].items()}
    adjustment, added = (pd.read_csv(tmp_path / f"tables/{name}.csv") for name in ("adjustment", "added-value"))
    assert adjustment["AUC"].tolist() == pytest.approx([aucs["braid"], aucs["braid_unadjusted"]])
    assert added["Difference"][0] == pytest.approx(aucs["braid_plus_covariates"] - aucs["covariates"])
    assert "Do the predictions still carry the confound?" in text
    assert "The effect of age was regressed out" in text


def test_the_methods_say_that_combat_harmonised_no_scan_of_a_held_out_site(tmp_path):
    result = study()
    sites = result.predictions["fold"][:60].to_numpy()
    result = replace(result, visits=result.visits.assign(site=sites), settings={"folds": "site", "harmonise": "combat"})
    assert "No test scan was harmonised" in section(methods, result, tmp_path)


def test_a_baseline_is_counted_on_the_people_who_have_its_view(tmp_path):
    result = study()
    lacking = result.visits["subject"][:20]
    result = replace(
        result,
        predictions=result.predictions.query(
            "model == 'braid' or subject not in @lacking", local_dict={"lacking": lacking}
        ),
        rows=[result.rows[0], replace(result.rows[1], scored_on=("asl",), needs_more=True)],
        present=result.present.assign(asl=np.arange(60) >= 20),
    )
    assert "scored only on the people who have what it reads" in report(result, tmp_path)
    assert pd.read_csv(tmp_path / "tables/performance.csv")["People"].tolist() == [60, 40]
    assert pd.read_csv(tmp_path / "tables/comparisons.csv")["People"].tolist() == [40]
