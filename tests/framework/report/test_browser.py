import shutil
from dataclasses import replace
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import sync_playwright
from tests.framework.report.studies import AWKWARD, VIEWS, atlas, awkward_study, scan, scoring, study

from neurobraid.contracts import Kind, Shape
from neurobraid.report.qc import write_qc
from neurobraid.report.scoring import write_scoring
from neurobraid.report.study import write_report

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
PAGES = ["study/report.html", "awkward/report.html", "study/qc.html", "one/report.html", "external/report.html"]
PHONE, PAPER = 390, 688
"""Pixels. The second is A4 within the page's margins."""
SMALLEST_TEXT = """Math.min(...[...document.body.querySelectorAll("*")].filter(one => one.innerText?.trim())
    .map(one => parseFloat(getComputedStyle(one).fontSize)))"""
CUT_TABLES = "[...document.querySelectorAll('.scroll')].filter(one => one.scrollWidth > one.clientWidth).length"
BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[\\w.]+/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
    return broken.filter(word => word.length <= 40);
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("install Chromium (on Debian: apt-get install chromium) to test the pages")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    names = tuple(f"7Networks_LH_Default_pCunPCC_{number}" for number in range(12))
    views, atlases = {"pet": Shape(Kind.MATRIX, (12, 12), names), "clinical": VIEWS["clinical"]}, {"pet": atlas()}
    result = study(views=views, strengths={"cross_view_gat": 1.5, "linear_all_views": 1})
    for name, one in {"study": replace(result, atlases=atlases), "awkward": awkward_study()}.items():
        write_report(one, folder / name)
        write_qc(
            [*(scan(who, coverage=0.5) for who in AWKWARD), scan("x", failure="/a" * 90)], folder / name / "qc.html"
        )
    write_scoring(replace(scoring(classes=AWKWARD[:2], views=VIEWS | views), atlases=atlases), folder / "one")
    write_scoring(scoring(30, task="survival", known=True), folder / "external")
    return folder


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
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(one => one.id)")
    for link in map(urlparse, page.evaluate("[...document.links].map(link => link.href)")):
        assert link.fragment in ids if link.fragment else (folder / url2pathname(link.path)).is_file()

    for media, width, smallest in (("screen", PHONE, 11), ("print", PAPER, 9.5)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 1000})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CUT_TABLES) == 0
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.evaluate(SMALLEST_TEXT) >= smallest
    page.close()
