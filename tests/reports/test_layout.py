"""Every kind of page prints whole on A4, and is legible on a phone."""

import base64
import html
import io
import re
import shutil
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from pypdf import PdfReader

import plantkeras
from benchmarks.phone_browser import create_page
from plantkeras.heads import restore_run_heads
from plantkeras.heads.labels.metrics import compute_metrics
from plantkeras.reports.findings import Findings
from plantkeras.reports.model_card import render_model_card
from plantkeras.runs import Run
from plantkeras.sources import get_sample_trial
from plantkeras.workflows.compare import compare
from tests.synthetic_predictions import make_label_report, make_mask_report, make_predictions

PAGE_NAMES = ["many-classes", "evaluation", "masks", "audit", "explanations", "comparison", "mask-comparison", "card"]
LONG_NAME = "Tomato___Spider_mites_Two-spotted_spider_mite"
NUMBER = re.compile(r"(?<![^\s(])[-+]?\d[\d,]*(?:\.\d+)?%?(?![^\s),;:.]|\.\w)")
MIN_FONT_PIXELS = 9
LIST_OVERFLOWING_ELEMENTS = """(width) => [...document.querySelectorAll("main *")]
    .filter((each) => each.getBoundingClientRect().right > width + 1 || each.scrollWidth > each.clientWidth + 1)
    .filter((each) => getComputedStyle(each).display !== "inline" || each.getBoundingClientRect().right > width + 1)
    .map((each) => each.outerHTML.slice(0, 80))"""
LIST_CHARTS = """() => [...document.images]
    .filter((each) => each.checkVisibility() && each.src.startsWith("data:image/svg"))
    .map((each) => [each.src, each.width])"""


def write_many_class_report(directory, images):
    """Write a report with 45 long class names and every optional section of a single-label run."""
    rng, count = np.random.default_rng(0), 1350
    classes = [f"{LONG_NAME}_{chr(97 + index // 26)}{chr(97 + index % 26)}" for index in range(45)]
    labels = np.arange(count) % len(classes)
    predicted = np.where(rng.random(count) < 0.8, labels, (labels + rng.integers(1, 4, count)) % len(classes))
    columns = {"path": rng.choice(images, count), "source": rng.choice(["lab", LONG_NAME], count).tolist()}
    confidence, status = rng.uniform(0.3, 1, count), rng.choice(3, count, p=[0.7, 0.2, 0.1])
    test = make_predictions(classes, labels, predicted, confidence=confidence, status=status, **columns)
    metrics = compute_metrics(test)
    make_label_report(
        test,
        LONG_NAME,
        findings=Findings(shortcuts=["The border predicts its label 61% of the time."], messages=[LONG_NAME * 2]),
        other_metrics={
            "cross_validation": metrics | {"folds": list(metrics["sources"].values())},
            "small_sources": {LONG_NAME: metrics | {"calibrated": True}},
        },
        held_out=test,
        history=[{"epoch": epoch, "loss": 1 / epoch, "accuracy": 1 - 1 / epoch} for epoch in range(1, 9)],
        recipe={"name": "custom", "image_size": 227, "learning_rate": 0.00125, "network": {"blocks": [1, 2, 3]}},
        skipped=[{"path": f"{LONG_NAME}.jpg", "reason": "it has 150,000,001 pixels"}],
        filters=rng.normal(size=(4, 3, 3, 3, 32)),
    ).write(Run(directory))
    return directory / "report.html"


@pytest.fixture(scope="module")
def pages(trial_run, mask_run, leaves, tmp_path_factory):
    """The HTML file of each of `PAGE_NAMES`."""
    root, images = tmp_path_factory.mktemp("pages"), sorted(leaves.glob("*/*.jpg"))
    plantkeras.evaluate(trial_run, out=root / "evaluation")
    plantkeras.explain(trial_run, sorted(get_sample_trial().images.iterdir())[:4], out=root / "explanations")
    compare([trial_run, shutil.copytree(trial_run, root / LONG_NAME)], out=root / "comparison")
    card = render_model_card(trial_run, trial_run.config, restore_run_heads(trial_run))
    (root / "card.html").write_text(card, encoding="utf-8")

    make_mask_report(images[:12], Findings()).write(Run(root / "masks"))
    compare([mask_run, shutil.copytree(mask_run, root / f"{LONG_NAME}_masks")], out=root / "mask-comparison")

    source = shutil.copytree(leaves, root / "images")
    shutil.copytree(source / "rust", source / LONG_NAME, ignore=shutil.ignore_patterns("*[2-7].jpg"))
    (source / "rust" / f"{LONG_NAME}.jpg").touch()
    return {
        "many-classes": write_many_class_report(root / "many-classes", images),
        "evaluation": root / "evaluation" / "report.html",
        "masks": root / "masks" / "report.html",
        "audit": plantkeras.audit(source, out=root / "audit").page,
        "explanations": root / "explanations" / "explanations.html",
        "comparison": root / "comparison" / "comparison.html",
        "mask-comparison": root / "mask-comparison" / "comparison.html",
        "card": root / "card.html",
    }


@pytest.fixture(scope="module")
def chromium_page(browser):
    with create_page(browser) as page:
        yield page


def list_unprinted_numbers(page, html_file, pdf_file):
    """Print `html_file` with `page`, and return the numbers that its text has more often than the PDF's."""
    page.goto(html_file.as_uri())
    page.pdf(path=pdf_file, **({"format": "A4"} if hasattr(page, "emulate_media") else {}))
    body = html_file.read_text(encoding="utf-8").partition("<main>")[2]
    expected = Counter(NUMBER.findall(html.unescape(re.sub(r"<[^>]*>", " ", body))))
    sheets = PdfReader(pdf_file).pages
    assert expected
    assert all(sheet.mediabox.width == pytest.approx(595, abs=2) for sheet in sheets)
    return expected - Counter(NUMBER.findall(" ".join(sheet.extract_text() for sheet in sheets)))


@pytest.mark.parametrize("name", PAGE_NAMES)
def test_printed_page_has_every_number(chromium_page, pages, name, tmp_path):
    assert list_unprinted_numbers(chromium_page, pages[name], tmp_path / "page.pdf") == {}


def test_phone_prints_full_confusion_matrix(chromium_page, pages):
    chromium_page.goto(pages["many-classes"].as_uri())
    text = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(chromium_page.pdf(format="A4"))).pages)
    assert re.findall(r"The (\d+) classes with the most errors", text) == ["40"]


@pytest.mark.parametrize("name", PAGE_NAMES)
def test_page_fits_phone_with_legible_charts(chromium_page, pages, name):
    chromium_page.goto(pages[name].as_uri())
    assert chromium_page.evaluate(LIST_OVERFLOWING_ELEMENTS, 360) == []
    charts = chromium_page.evaluate(LIST_CHARTS)
    assert bool(charts) == (name in ("many-classes", "evaluation", "masks", "comparison", "mask-comparison"))
    for uri, width in charts:
        svg = base64.b64decode(uri.partition(",")[2]).decode()
        scale = width / float(ElementTree.fromstring(svg).get("viewBox").split()[2])
        assert scale * min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))) >= MIN_FONT_PIXELS


def test_class_table_shows_each_metric_with_its_heading_on_phone(chromium_page, pages, trial_run):
    chromium_page.goto(pages["evaluation"].as_uri())
    row = chromium_page.locator("h2:text-is('Each class') ~ table").first.locator("tr", has_text="rust")
    cells = row.locator("td").evaluate_all(
        """(cells) => cells.filter((cell) => cell.getBoundingClientRect().right <= 360)
            .map((cell) => [getComputedStyle(cell, "::before").content, cell.innerText.split(/\\s/)[0]])"""
    )
    actual, metrics = dict(cells), trial_run.metrics["test"]["classes"]["rust"]
    for key in "sensitivity", "specificity", "precision", "f1":
        assert float(actual[f'"{key.capitalize()}"'].rstrip("%")) == pytest.approx(100 * metrics[key], abs=0.051)


def test_firefox_fits_and_prints_every_page(firefox_page, pages, tmp_path):
    for name, file in pages.items():
        assert list_unprinted_numbers(firefox_page, file, tmp_path / f"{name}.pdf") == {}, name
        assert firefox_page.evaluate(LIST_OVERFLOWING_ELEMENTS, 360) == [], name
