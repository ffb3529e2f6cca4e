import re
import shlex
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import fisher_exact
from tests.framework.report.studies import scan, text_of
from tests.framework.testing.commands import neurobraid
from tests.running import matrix_cohort, matrix_views

from neurobraid.quality import Record
from neurobraid.report.qc import write_qc
from neurobraid.report.records import Scan


def page(scans, folder, **options):
    write_qc(scans, folder / "qc.html", **options)
    return text_of(folder / "qc.html")


def ranked(text):
    return re.findall(r"(\S+) · \S+ · rank \d+", text)


def cohort(labels):
    return pd.DataFrame({"subject": [f"s{number}" for number in range(len(labels))], "visit": "", "label": labels})


def test_failures_come_first_and_then_the_worst_with_its_reason(tmp_path):
    scans = [scan("fine"), scan("poor", coverage=0.5), scan("broken", failure="The file is empty.")]
    text = page([*scans, Scan("plain", "", "table", Record())], tmp_path)
    assert text.index("The file is empty.") < text.index("rank 1")
    assert ranked(text) == ["poor", "fine"]
    assert "It raised 1 concern. Atlas coverage: 0.5 (expected: at least 0.9)" in text


def test_a_scan_ranks_by_how_much_worse_it_is_and_not_by_how_much_better(tmp_path):
    scans = [scan(f"same{number}", coverage=0.95) for number in range(30)]
    text = page([*scans, scan("best", coverage=1.0), scan("odd", coverage=0.92)], tmp_path)
    assert ranked(text)[:2] == ["odd", "same0"]
    assert re.search(r"Atlas coverage is [\d.]+ SD below the cohort's median", text)


def test_patients_do_not_come_first_for_their_disease(tmp_path):
    """Their binding is biological, and their coverage is within range but goes with the label."""
    scans = [scan(f"s{number}", binding=2 + number / 99, coverage=0.99 - number / 9999) for number in range(20)]
    scans += [scan(f"s{number}", binding=0.2, coverage=0.92) for number in range(20, 28)]
    text = page(scans, tmp_path, visits=cohort(["control"] * 20 + ["PD"] * 8))
    assert ranked(text)[:20] == [f"s{number}" for number in range(20)]
    assert "No check raised a concern" in text
    assert "Quality goes with the label (pet: Atlas coverage)" in text


@pytest.mark.parametrize(
    ("task", "labels"), [("classification", list("ab") * 20), ("regression", [1.5, 9] * 20), ("survival", [3] * 40)]
)
def test_concerns_that_go_with_the_outcome_are_shown_to(task, labels, tmp_path):
    visits, poor = cohort(labels).assign(event=[0, 1] * 20), (np.arange(40) % 2 == 1) & (np.arange(40) < 16)
    scans = [scan(subject, pictured=False) for subject in visits["subject"]]
    for number in np.flatnonzero(poor):
        scans[number].record.warnings.append("It moved.")
    text = page(scans, tmp_path, visits=visits, task=task)
    assert "Quality goes with the label" in text
    assert f"0 (0%) 8 (40%) {fisher_exact([[0, 20], [8, 12]]).pvalue:.3f}" in text


def test_the_index_names_everyone_with_what_they_lack(tmp_path):
    scans = [scan("s0"), scan("s0", view="asl"), scan("s1", view="asl")]
    text = page(scans, tmp_path, visits=cohort(list("aba")))
    assert text.rpartition("has none.")[2].strip().startswith("s0 pet asl s1 asl pet missing s2 pet and asl missing")


def test_the_words_that_exclude_a_person_keep_those_who_are_excluded_already(tmp_path):
    text = page([scan("o'neil 7", coverage=0.5)], tmp_path, excluded=["010"])
    assert """--exclude '["010", "o'"'"'neil 7"]'""" in text
    assert """exclude: ["010", "o'neil 7"]""" in text


def test_the_page_stays_small_and_still_names_every_concern(tmp_path):
    fine, poor = scan("", pictured=True), scan("", coverage=0.5)
    scans = [replace(poor if number % 10 == 0 else fine, subject=f"s{number}x") for number in range(3000)]
    text = page(scans, tmp_path)
    assert (tmp_path / "qc.html").stat().st_size < 35e6
    assert ranked(text)[:300] == [f"s{number}x" for number in range(0, 3000, 10)]
    assert "are left out" in text


def test_the_printed_words_take_a_study_with_bad_scans_to_a_clean_rerun(tmp_path):
    """One scan cannot be read, and another raises a concern. Their ids would be mangled by a shell or by YAML."""
    table = pd.read_csv(matrix_cohort(tmp_path, people=14))
    table.loc[[3, 4], "subject"] = "o'neil #3", "010"
    table.to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "a3.npy").write_bytes(b"")
    np.save(tmp_path / "a4.npy", np.zeros((10, 10)))
    keys = {"cohort": str(tmp_path / "cohort.csv"), "model": "linear", "cross_validate": False, **matrix_views("a")}
    study, qc = tmp_path / "study.yaml", tmp_path / "out/qc.html"
    study.write_text(yaml.safe_dump(keys))

    def first_words():
        return [unescape(words) for words in re.findall(r'class="words">(.*?)</code>', qc.read_text())[:2]]

    assert "o'neil #3" in neurobraid("train", study, "-o", qc.parent)
    assert "1 scan could not be read" in text_of(qc)
    assert neurobraid("train", study, "-o", qc.parent, *shlex.split(first_words()[0])) == 0
    assert "Every scan was read. 1 scan raised a concern" in text_of(qc)
    study.write_text(yaml.safe_dump(keys) + first_words()[1])
    assert neurobraid("train", study, "-o", qc.parent, "--overwrite", "true") == 0
    assert "Every scan was read. No check raised a concern." in text_of(qc)
    assert "a of 12 people" in text_of(qc)
