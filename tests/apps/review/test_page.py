"""The review page in Chromium and Firefox, against the real command."""

import re
import shutil

import pytest

import plantkeras
from plantkeras.datasets.manifest import read_samples
from plantkeras.sources.loader import build_manifest
from plantkeras.sources.tables.review_columns import EXCLUSION_REASON
from plantkeras.utils.csv_io import write_csv
from tests.apps.diagnosis.markup import MARKUP
from tests.processes import find_free_ports, snapshot_directory

TWO_CLASSES = "path,label\n0.jpg,rust\n1.jpg,rust\n2.jpg,scab\n3.jpg,scab\n"


@pytest.fixture
def start_review(start_command):
    """A function that starts `plantkeras review`, always on the same port, and returns its process and URL."""
    (port,) = find_free_ports(1)

    def start_process(*arguments):
        process = start_command("review", *arguments, "--port", port)
        process.wait_for_output("Serving on")
        return process, re.search(r"http://127\.0\.0\.1:\d+/", process.output)[0]

    return start_process


def test_edits_survive_a_killed_server_and_train(open_tab, start_review, leaves, tiny, tmp_path):
    images = shutil.copytree(leaves, tmp_path / "data")
    paths = sorted(images.glob("*/*.jpg"))
    paths[0] = paths[0].rename(paths[0].with_name(f"{MARKUP}.jpg"))
    classes = sorted({path.parent.name for path in paths})
    rows = [(path, path.parent.name if index > 5 else "", path.parent.name) for index, path in enumerate(paths)]
    write_csv(source := images / "field.csv", ("path", "label", "suggested_label"), rows)
    before = snapshot_directory(images)
    process, url = start_review(source, "--out", saved := tmp_path / "reviewed.csv")
    tab = open_tab(url)

    tab.press_keys("a 2 ArrowLeft 1 x 3 u")  # Accept, label, correct, exclude, label, undo.
    tab.wait_for_text("#progress-text", f"3 of {len(paths)} reviewed")
    tab.press_keys("n")
    tab.type_text(MARKUP)
    tab.press_keys("Enter")
    tab.wait_for_text("#cell-3 .label", MARKUP)
    tab.wait_until_loaded()
    assert tab.list_texts("#cell-0 .file-name") == [f"{MARKUP}.jpg"]
    tab.press_keys("Home Space")
    tab.page.wait_for_function(
        "(name) => document.querySelector('#zoom-details').textContent.includes(name)", arg=MARKUP
    )
    assert tab.page.evaluate("document.querySelector('#injected')") is None
    tab.press_keys("Escape")
    tab.wait_for_status("Saved")

    process.kill()
    process.wait()
    tab.page.click("#cell-4")
    tab.press_keys("a")
    tab.wait_for_status("Not saved")
    assert "The server is not responding" in tab.list_texts("#error")[0]
    tab.close()
    start_review(source, "--out", saved)
    tab = open_tab(url)
    tab.wait_for_text("#progress-text", f"5 of {len(paths)} reviewed")
    tab.wait_for_status("Saved")
    tab.open_url(url)
    assert tab.page.evaluate("document.querySelector('.current').id") == "cell-5"

    assert snapshot_directory(images) == before
    run = plantkeras.train(saved, "apple", out=tmp_path / "run", rename={MARKUP: classes[1]}, **tiny)
    labels = {sample.path: not sample.excluded and sample.label for sample in read_samples(run.split_file)}
    assert [labels[path] for path in paths[:6]] == [classes[0], classes[0], False, classes[1], classes[0], False]


def test_several_labels_and_grades_by_keyboard(open_page, tmp_path):
    header = (
        "path,label,severity,task,suggested_label,suggested_severity,p(miner),p(rust),p(severity=0),p(severity=3)\n"
    )
    tab = open_page(header + "".join(f"{index}.jpg,,,multilabel,rust,1,0,1,0,0\n" for index in range(5)))
    tab.press_keys("1 2 Shift+3 a z Shift+0 Shift+ArrowRight 1 2 2 Shift+1")
    tab.wait_for_status("Saved")
    assert "labels-reviewed.csv" in tab.list_texts("#completion")[0]

    samples = build_manifest(tmp_path / "labels-reviewed.csv").included_samples
    expected = [("miner + rust", "3"), ("rust", "1"), ("none", "0"), ("miner", "1"), ("miner", "1")]
    assert [(sample.label, sample.severity) for sample in samples] == expected


def test_large_table_renders_only_visible_cards(open_page):
    tab = open_page("path,label\n" + "".join(f"{index}.jpg,rust\n" for index in range(2000)))
    tab.press_keys("End")
    tab.wait_for_text(".current .file-name", "1999.jpg")
    assert tab.page.evaluate("document.querySelector('.current').getBoundingClientRect().bottom <= innerHeight")
    assert len(tab.list_texts(".cell")) < 50


def test_enter_chooses_the_typed_name_and_arrows_choose_a_match(open_page, read_saved_cells):
    tab = open_page("path,label\n0.jpg,rust\n1.jpg,rust\n2.jpg,unhealthy\n")
    for index, text, keys, expected in (0, "healthy", "Enter", "healthy"), (1, "unh", "ArrowDown Enter", "unhealthy"):
        tab.press_keys("n")
        tab.type_text(text)
        tab.press_keys(keys)
        tab.wait_for_text(f"#cell-{index} .label", expected)
    tab.wait_for_status("Saved")
    assert read_saved_cells() == ["healthy", "unhealthy", "unhealthy"]


def test_name_that_train_refuses_is_explained(open_page, tmp_path):
    tab = open_page(TWO_CLASSES)
    tab.press_keys("n")
    tab.type_text("NA")
    tab.press_keys("Enter")
    tab.wait_for_text("#class-matches p", '"NA" denotes a missing value. Choose another name.')
    assert not (tmp_path / "labels-reviewed.csv").exists()


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 800}, {"width": 360, "height": 740}], ids=str)
def test_no_button_moves_or_changes_its_key(open_page, server, viewport):
    def list_controls():
        script = """() => [...document.querySelectorAll("header button, aside button, #toolbar > :is(button, select)")]
          .map((each) => [each.id || each.textContent, JSON.stringify(each.getBoundingClientRect())].join())"""
        return set(tab.page.evaluate(script))

    tab = open_page("path,label,grade\n0.jpg,rust,mild\n1.jpg,scab,severe\n", severity_column="grade")
    tab.page.set_viewport_size(viewport)
    controls = list_controls()
    for key, name in ("n", "blight"), ("n", "anthracnose"), ("g", "moderate"), ("g", "very severe"), ("g", "slight"):
        tab.press_keys(key)
        tab.type_text(name)
        assert len(tab.list_texts(".highlighted")) == 1 and controls <= list_controls()
        tab.press_keys("Enter")
        tab.wait_until_loaded()
        assert controls < (controls := list_controls())
    tab.wait_for_status("Saved")
    assert tab.list_texts("#completion") and list_controls() == controls

    server.faults["a"] = "down"
    tab.press_keys("1")
    tab.wait_for_status("Not saved")
    assert tab.list_texts("#error") and not tab.list_texts("#completion")
    assert list_controls() == controls
    server.faults.clear()
    tab.open_url(tab.url)
    assert list_controls() == controls


def test_typing_in_a_filter_runs_no_command(open_page, read_saved_cells):
    tab = open_page("path,label,suggested_label\n0.jpg,,rust\n1.jpg,scab,rust\n2.jpg,rust,scab\n")
    tab.press_keys("2")
    for filter_id, text, expected_files in ("class", "rust", ["2.jpg"]), ("state", "reviewed", []):
        tab.page.evaluate(f"document.querySelector('#{filter_id}-filter').focus()")
        tab.type_text(text)
        assert tab.list_texts(".file-name") == expected_files
    tab.wait_for_status("Saved")
    assert read_saved_cells("reviewed") == ["yes", "", ""]
    assert read_saved_cells() == ["scab", "scab", "rust"]


@pytest.mark.parametrize(("key", "code"), [("ч", "KeyX"), ("x", "KeyB")], ids=["russian", "dvorak"])
def test_x_excludes_on_another_layout(open_page, read_saved_cells, key, code):
    tab = open_page(TWO_CLASSES)
    script = "(init) => void document.activeElement.dispatchEvent(new KeyboardEvent('keydown', init))"
    tab.page.evaluate(script, {"key": key, "code": code, "bubbles": True})
    tab.wait_for_status("Saved")
    assert read_saved_cells("excluded") == [EXCLUSION_REASON, "", "", ""]


@pytest.mark.parametrize("keys", ["Control+a", "End Shift+Home"])
def test_selecting_many_omits_rows_that_no_longer_match_the_filter(open_page, read_saved_cells, keys):
    tab = open_page(TWO_CLASSES)
    tab.page.evaluate("document.querySelector('#state-filter').focus()")
    tab.press_keys(f"n Escape 2 2 {keys} 1")
    tab.wait_for_status("Saved")
    assert read_saved_cells() == ["scab", "scab", "rust", "rust"]


@pytest.mark.parametrize("selector", ["#exclude", "#confirm", "#classes :last-child[aria-pressed]"])
def test_double_click_edits_one_image(open_page, read_saved_cells, selector):
    tab = open_page(TWO_CLASSES)
    tab.double_click(selector)
    tab.wait_for_status("Saved")
    assert read_saved_cells("reviewed") == ["yes", "", "", ""]


def test_accepting_a_suggestion_keeps_a_grade_that_is_set(open_page, read_saved_cells):
    header = "path,label,severity,suggested_label,suggested_severity,confidence\n"
    tab = open_page(header + "0.jpg,,,rust,1,0.875\n1.jpg,,,rust,2,\n")
    assert tab.list_texts(".percent") == ["87.5%"]
    tab.press_keys("Shift+2 a a")
    tab.wait_for_status("Saved")
    assert (read_saved_cells(), read_saved_cells("severity")) == (["rust", "rust"], ["2", "2"])


def test_toggles_that_cancel_out_leave_no_label(open_page, read_saved_cells):
    tab = open_page("path,label\n0.jpg,\n1.jpg,\n2.jpg,\n3.jpg,rust\n4.jpg,rust;scab\n", task="multilabel")
    tab.press_keys("1 1 ArrowRight 1 2 1 2 ArrowRight z ArrowLeft 1 1 ArrowRight 1 ArrowRight 1 1")
    tab.wait_for_status("Saved")
    assert read_saved_cells() == ["", "", "none", "none", "rust + scab"]
    assert read_saved_cells("reviewed") == ["", "", "yes", "yes", ""]


def test_table_without_grades_gains_them(open_page, tmp_path):
    tab = open_page("path,label,severity\n0.jpg,rust,see notes\n1.jpg,scab,\n")
    tab.press_keys("g 3 Enter")
    tab.wait_until_loaded()
    tab.press_keys("Shift+3")
    tab.wait_for_status("Saved")
    assert [each.severity for each in build_manifest(tmp_path / "labels-reviewed.csv").samples] == ["3", "3"]
    assert "see notes" in (tmp_path / "labels-reviewed.csv").read_text()
