"""The review page in Chromium, against the real command."""

import re
import shutil

import pytest
from playwright.sync_api import expect

import plantkeras
from benchmarks.phone_browser import TIMEOUT_MILLISECONDS
from plantkeras.datasets.manifest import read_samples
from plantkeras.sources.loader import build_manifest
from plantkeras.utils.csv_io import write_csv
from tests.processes import find_free_ports, snapshot_directory
from tests.web.markup import MARKUP

expect.set_options(TIMEOUT_MILLISECONDS)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def start_review(start_command):
    """A function that starts `plantkeras review`, always on the same port, and returns its process and URL."""
    (port,) = find_free_ports(1)

    def start_process(*arguments):
        process = start_command("review", *arguments, "--port", port)
        process.wait_for_output("Serving on")
        return process, re.search(r"http://127\.0\.0\.1:\d+/", process.output)[0]

    return start_process


def open_page(page, url):
    page.goto(url)
    page.locator("#grid:focus").wait_for()


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_have_text("Saved")


def test_edits_survive_a_killed_server_and_train(page, start_review, leaves, tiny, tmp_path):
    images = shutil.copytree(leaves, tmp_path / "data")
    paths = sorted(images.glob("*/*.jpg"))
    paths[0] = paths[0].rename(paths[0].with_name(f"{MARKUP}.jpg"))
    classes = sorted({path.parent.name for path in paths})
    rows = [(path, path.parent.name if index > 5 else "", path.parent.name) for index, path in enumerate(paths)]
    write_csv(source := images / "field.csv", ("path", "label", "suggested_label"), rows)
    before = snapshot_directory(images)
    process, url = start_review(source, "--out", saved := tmp_path / "reviewed.csv")
    open_page(page, url)

    press_keys(page, "a 2 ArrowLeft 1 x 3 u")  # Accept, label, correct, exclude, label, undo.
    expect(page.locator("#progress-text")).to_have_text(f"3 of {len(paths)} reviewed")
    press_keys(page, "n")
    page.keyboard.type(MARKUP)
    press_keys(page, "Enter")
    expect(page.locator("#cell-3 .label")).to_have_text(MARKUP)
    expect(page.locator("#cell-0 .file-name")).to_have_text(f"{MARKUP}.jpg")
    press_keys(page, "Home Space")
    expect(page.locator("#zoom-details")).to_contain_text(f"{MARKUP}.jpg")
    expect(page.locator("#injected")).to_have_count(0)
    press_keys(page, "Escape")
    wait_until_saved(page)

    process.kill()
    process.wait()
    page.locator("#cell-4").click()
    press_keys(page, "a")
    expect(page.locator("#error")).to_contain_text("not saved")
    start_review(source, "--out", saved)
    wait_until_saved(page)
    open_page(page, url)
    expect(page.locator("#progress-text")).to_have_text(f"5 of {len(paths)} reviewed")
    expect(page.locator(".current")).to_have_id("cell-5")

    assert snapshot_directory(images) == before
    run = plantkeras.train(saved, "apple", out=tmp_path / "run", rename={MARKUP: classes[1]}, **tiny)
    labels = {sample.path: not sample.excluded and sample.label for sample in read_samples(run.split_file)}
    assert [labels[path] for path in paths[:6]] == [classes[0], classes[0], False, classes[1], classes[0], False]


def test_several_labels_and_grades_by_keyboard(page, start_review, write_table):
    header = (
        "path,label,severity,task,suggested_label,suggested_severity,p(miner),p(rust),p(severity=0),p(severity=3)\n"
    )
    source = write_table(header + "".join(f"{index}.jpg,,,multilabel,rust,1,0,1,0,0\n" for index in range(5)))
    open_page(page, start_review(source)[1])
    press_keys(page, "1 2 Shift+3 a z Shift+0 Shift+ArrowRight 1 2 2 Shift+1")
    expect(page.locator("#completion")).to_contain_text("labels-reviewed.csv")
    wait_until_saved(page)

    samples = build_manifest(source.with_name("labels-reviewed.csv")).included_samples
    expected = [("miner + rust", "3"), ("rust", "1"), ("none", "0"), ("miner", "1"), ("miner", "1")]
    assert [(sample.label, sample.severity) for sample in samples] == expected

    page.locator("#class-filter").select_option("rust")
    expect(page.locator(".cell")).to_have_count(2)


@pytest.mark.slow
def test_large_table_renders_only_visible_cards(page, start_review, write_table):
    source = write_table("path,label\n" + "".join(f"{index}.jpg,rust\n" for index in range(2000)))
    open_page(page, start_review(source)[1])
    press_keys(page, "End")
    expect(page.locator(".current .file-name")).to_have_text("1999.jpg")
    expect(page.locator(".current")).to_be_in_viewport()
    assert page.locator(".cell").count() < 50
