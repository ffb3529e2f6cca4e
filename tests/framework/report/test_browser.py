import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from tests.framework.report.studies import AWKWARD, VIEWS, awkward_study, scan, scoring, study

from neurobraid.imaging.atlas import Atlas
from neurobraid.report.qc import write_qc
from neurobraid.report.scoring import write_scoring
from neurobraid.report.study import write_report
from neurobraid.results.metrics import summarise

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
PAGES = ["study/report.html", "awkward/report.html", "qc.html", "one/report.html", "external/report.html"]
PHONE, PAPER = 360, 688
"""Pixels. The second is A4 within the page's margins."""
SMALLEST_TEXT = """Math.min(...[...document.body.querySelectorAll("*")].filter(one => one.innerText?.trim())
    .map(one => parseFloat(getComputedStyle(one).fontSize)))"""


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("install Chromium (on Debian: apt-get install chromium) to test the pages")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    blocks = np.kron(np.arange(1, 13).reshape(2, 3, 2), np.ones((10, 10, 8))).astype(np.int16)
    nib.save(nib.Nifti1Image(blocks, nib.affines.from_matvec(4 * np.eye(3), (-38, -75, -15))), folder / "atlas.nii")
    studies = {"study": replace(study(views=VIEWS), atlas=Atlas(str(folder / "atlas.nii"))), "awkward": awkward_study()}
    for name, findings in studies.items():
        write_report(findings, summarise(findings), folder / name)
    write_qc([scan(name, coverage=0.5) for name in AWKWARD] + [scan("x", failure="/a" * 90)], folder / "qc.html")
    write_scoring(scoring(classes=AWKWARD[:2]), folder / "one")
    write_scoring(scoring(12, labelled=True), folder / "external")
    return folder


def test_regions_are_drawn_on_a_brain_where_there_is_an_atlas(folder):
    assert (folder / "study/figures/brain-pet.svg").exists()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_quiet_offline_and_legible_on_a_phone_and_on_paper(browser, folder, name):
    page, complaints, requests = browser.new_page(viewport={"width": PHONE, "height": 800}), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / name).as_uri())
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[...document.links].every(link => document.getElementById(link.hash.slice(1)))")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert page.evaluate(SMALLEST_TEXT) >= 11

    page.emulate_media(media="print")
    page.set_viewport_size({"width": PAPER, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") <= PAPER
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every(one => one.scrollWidth <= one.clientWidth)")
    assert page.evaluate(SMALLEST_TEXT) >= 9.5
    page.close()
