"""The page of `serve`: its failures, its languages, and its history across restarts."""

import shutil
from urllib.parse import urlsplit

import pytest

from benchmarks.phone_browser import create_page, diagnose_image, read_history, wait_for_text, wait_until_idle
from plantkeras.utils.csv_io import write_csv
from tests.apps.diagnosis.lookup_model import MODELS
from tests.apps.diagnosis.page_text import list_texts, read_csv_rows
from tests.apps.server.running_server import serve_in_thread

MODEL = MODELS["one label"]
PROXY_RESPONSES = [  # Status, the reason and the next step that the page gives, and its buttons.
    (502, "down or busy (HTTP 502)", "Try again in a minute", ["Try again"]),
    (504, "down or busy (HTTP 504)", "Try again in a minute", ["Try again"]),
    (404, "rejected the request (HTTP 404)", "tell the site's owner", ["Try again"]),
    (413, "larger than the server accepts", "Choose a smaller image", []),
    (200, "sign-in page", "sign in if it asks", ["Reload the page"]),
    (302, "sign-in page", "sign in if it asks", ["Reload the page"]),
    (403, "sign-in page", "sign in if it asks", ["Reload the page"]),
]
STORE_OLD_DIAGNOSIS = """(diagnosis) => new Promise((resolve) => {
  const request = indexedDB.open("plantkeras /", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("diagnoses", { autoIncrement: true });
  request.onsuccess = () => {
    const transaction = request.result.transaction("diagnoses", "readwrite");
    transaction.objectStore("diagnoses").add(diagnosis);
    transaction.oncomplete = () => resolve();
  };
})"""


@pytest.fixture
def images(tmp_path):
    """An `ok` image of rust, an `uncertain` one and an `unfamiliar` one."""
    return MODEL.write_images(tmp_path)


@pytest.fixture
def model_file(tmp_path):
    return MODEL.write(tmp_path / "leaves.onnx")


@pytest.fixture
def server_url(model_file):
    with serve_in_thread(model_file) as client:
        yield str(client.base_url)


def write_advice(path, *rows):
    write_csv(path, ("label", "name", "advice", "language"), rows)
    return path


def retry_image(page):
    page.get_by_role("button", name="Try again").click()
    wait_until_idle(page)
    assert page.inner_text("#result h2") == "rust"


def test_each_proxy_failure_has_a_next_step(page, server_url, images, model_file):
    page.goto(server_url)
    for status, reason, next_step, buttons in PROXY_RESPONSES:
        response = {"status": status, "body": "<html>Sign in</html>", "headers": {"Location": f"{server_url}/login"}}
        page.route("**/predict?*", lambda route, _, response=response: route.fulfill(**response), times=1)
        diagnose_image(page, images[0])
        assert reason in page.inner_text("#result"), status
        assert next_step in page.inner_text(".next-step"), status
        assert list_texts(page, "#result button") == buttons, status
    diagnose_image(page, model_file)
    assert "Not a JPEG" in page.inner_text("#result")
    assert "choose another" in page.inner_text(".next-step")
    page.route("**/predict?*", lambda route: route.abort(), times=1)
    diagnose_image(page, images[0])
    assert "cannot be reached" in page.inner_text("#result")
    assert read_history(page) == []
    retry_image(page)


@pytest.mark.parametrize("reason", ["did not respond in time", "was canceled"])
def test_hung_request_ends_and_can_be_retried(page, server_url, images, reason):
    page.clock.install()
    page.goto(server_url)
    wait_until_idle(page)
    hung_routes = []
    page.route("**/predict?*", lambda route: hung_routes.append(route))
    with page.expect_request("**/predict?*"):
        page.set_input_files("#file-input", images[0])
    if reason == "was canceled":
        page.get_by_role("button", name="Cancel").click()
    else:
        page.clock.fast_forward("01:01")
    wait_for_text(page, "#result", reason)
    page.route("**/predict?*", lambda route: route.continue_())
    retry_image(page)


def test_page_that_cannot_start_shows_history_and_next_step(page, server_url, images):
    page.goto(server_url)
    diagnose_image(page, images[0])
    page.route("**/app.json", lambda route: route.fulfill(body="<html>Sign in</html>"), times=1)
    page.reload()
    wait_for_text(page, "#result", "sign-in page")
    wait_for_text(page, "#history-list", "rust")
    page.get_by_role("button", name="Reload the page").click()
    wait_until_idle(page)


def test_results_keep_their_own_model_and_advice_after_a_restart(page, fast_run, images, tmp_path):
    for name, task in ("first", "one label"), ("second", "one label, grades and masks"):
        run = shutil.copytree(fast_run.path, tmp_path / name, ignore=shutil.ignore_patterns("*.keras", "saved_model"))
        MODELS[task].write(run / "model.onnx")
        (run / "model_card.html").write_text(f"<h1>The {name} card</h1>")
        write_advice(tmp_path / f"{name}.csv", ("rust", f"{name} name", f"{name} advice", ""))
    port = 0
    for name in "first", "second":
        with serve_in_thread(tmp_path / name, tmp_path / f"{name}.csv", port) as client:
            if not port:
                page.goto(str(client.base_url))
            port = urlsplit(page.url).port
            diagnose_image(page, images[0])
            assert list_texts(page, "#result h2, #result .advice") == [f"{name} name", f"{name} advice"]
            assert f"Model: {name} (" in page.inner_text("#result")
            page.get_by_role("button", name="About this model").click()
            page.frame_locator("iframe").get_by_text(f"The {name} card").wait_for()
            page.get_by_role("button", name="Close").click()
    assert list_texts(page, "#history-list strong") == ["second name", "first name"]
    page.locator("#history-list button").last.click()
    assert page.inner_text("#result .advice") == "first advice"
    rows = read_csv_rows(page)
    assert [(row["model"], row["name"]) for row in rows] == [("first", "first name"), ("second", "second name")]
    assert rows[0]["model_id"] != rows[1]["model_id"]


def test_history_without_model_id_or_advice_opens_with_no_later_advice(page, model_file, images, tmp_path):
    prediction = {"path": "old.jpg", "label": "rust", "confidence": 0.9, "status": "ok", "probabilities": {"rust": 0.9}}
    with serve_in_thread(model_file, write_advice(tmp_path / "advice.csv", ("rust", "Later", "Spray", ""))) as client:
        page.goto(f"{client.base_url}/health")
        page.evaluate(STORE_OLD_DIAGNOSIS, {"time": 0, "model": "old-run", "preview": None, "prediction": prediction})
        page.goto(str(client.base_url))
        diagnose_image(page, images[0])
    page.locator("#history-list button").last.click()
    assert list_texts(page, "#result h2, #result .badge, #result .advice") == ["rust", "Confident: 90.0%"]
    assert "Model: old-run" in page.inner_text("#result")
    rows = [(row["name"], row["model"], bool(row["model_id"])) for row in read_csv_rows(page)]
    assert rows == [("rust", "old-run", False), ("Later", model_file.name, True)]


@pytest.mark.parametrize("english", ["en-GB", "English"])
def test_page_starts_in_the_browsers_language_and_keeps_to_it(page, model_file, images, tmp_path, english):
    rows = [("rust", "Kutu", "Pogoa", "sw"), ("uncertain", "Hakuna jibu", "Uliza", "sw"), ("rust", "Rust", "", english)]
    rows += [("phoma", "Phoma (Ga)", "", "Ga"), ("unfamiliar", "Unknown leaf", "", english)]
    with serve_in_thread(model_file, write_advice(tmp_path / "advice.csv", *rows)) as client:
        page.goto(str(client.base_url))
        for image in images:
            diagnose_image(page, image)
    assert page.locator("#language option").all_text_contents()[::2] == ["Kiswahili", "Ga"]
    expected_titles = {
        english: ["Unknown leaf", "No clear answer", "Rust"],
        "sw": ["Unknown leaf", "Hakuna jibu", "Kutu"],
        "Ga": ["Unknown leaf", "No clear answer", "Rust"],
    }
    assert page.input_value("#language") == english
    for language, titles in expected_titles.items():
        page.select_option("#language", language)
        wait_for_text(page, "#history-list", titles[1])
        assert list_texts(page, "#history-list strong") == titles


@pytest.mark.parametrize("is_installed", [False, True])
def test_iphone_gets_install_instructions_and_shares_the_history(browser, server_url, images, is_installed):
    with create_page(browser) as page:
        page.add_init_script(f"""
            navigator.standalone = {str(is_installed).lower()};
            navigator.canShare = () => true;
            navigator.share = async ({{ files }}) => (window.sharedText = await files[0].text());""")
        page.goto(server_url)
        diagnose_image(page, images[0])
        assert page.get_by_text("Add to Home Screen").is_visible() != is_installed
        page.get_by_role("button", name="Export CSV").click()
        assert f"{images[0].name},rust" in page.wait_for_function("() => window.sharedText").json_value()
