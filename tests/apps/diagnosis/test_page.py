"""The page in Chromium, with trained models."""

import csv
import io
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import plantkeras
from benchmarks.phone_browser import diagnose_image, host_directory, read_history, wait_until_cached, wait_until_idle
from plantkeras.apps.diagnosis.offline_app import MODEL_NAME, OfflineApp
from plantkeras.sources import get_sample_trial
from tests.apps.diagnosis.markup import MARKUP
from tests.apps.diagnosis.test_preprocessing import save_image
from tests.apps.server.running_server import serve_in_thread


def test_app_matches_predict_offline_and_updates(page, web_export, markup_run, leaves, tmp_path):
    directory = shutil.copytree(web_export.path, tmp_path / "host" / "app")
    leaf = np.array(Image.open(leaves / "rust" / "rust-0.jpg").resize((60, 50)))
    images = [save_image(leaf, tmp_path / "rotated.jpg", 6), save_image(leaf[::-1, :, ::-1], tmp_path / "blue.png")]
    requests = []
    page.context.on("request", lambda request: requests.append((request.method, request.url)))
    with host_directory(tmp_path / "host") as url:
        page.goto(f"{url}app/")
        wait_until_cached(page)
        installability = page.context.new_cdp_session(page).send("Page.getInstallabilityErrors")
        assert {error["errorId"] for error in installability["installabilityErrors"]} <= {"in-incognito"}
        old_cache_names = page.evaluate("caches.keys()")

        shutil.copy(markup_run.scored_file, directory / MODEL_NAME)
        OfflineApp.prepare(markup_run, plantkeras.load(markup_run), None).write(directory)
        page.evaluate("dispatchEvent(new Event('online'))")
        page.locator("#language").wait_for(state="hidden")  # The new export has no advice table.
        wait_until_cached(page)
        (cache_name,) = page.evaluate("caches.keys()")
        assert cache_name not in old_cache_names

    page.context.set_offline(True)
    page.reload()
    for image in images:
        diagnose_image(page, image)
    for actual, expected in zip(read_history(page), markup_run.predict(images), strict=True):
        assert (actual.label, actual.status) == (expected.label, expected.status)
        assert actual.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    diagnose_image(page, directory / "app.json")
    assert "not an image that this browser can read" in page.inner_text("#result")
    page.get_by_role("button", name="About this model").click()
    page.frame_locator("iframe").get_by_role("heading", name="Model card: run").wait_for()
    assert all(method == "GET" and address.removeprefix("blob:").startswith(url) for method, address in requests)


@pytest.mark.slow
def test_serve_evicts_offline_app_at_the_same_address(page, web_export, markup_run):
    with host_directory(web_export.path) as url:
        page.goto(url)
        wait_until_cached(page)
    with serve_in_thread(markup_run, port=urlsplit(url).port):
        page.reload()
        page.get_by_text("Images are sent to this server").wait_for()


def test_page_shows_each_status_and_keeps_markup_as_text(page, markup_run, advice_table, leaves, tmp_path):
    image = shutil.copy(leaves / "rust" / "rust-0.jpg", tmp_path / f"={MARKUP}.jpg")
    probabilities = {"healthy": 0.39, "leaf_scab": 0.01, MARKUP: 0.6}

    def show_status(status):
        prediction = {"label": MARKUP, "confidence": 0.6, "status": status, "probabilities": probabilities}
        page.route("**/predict?*", lambda route: route.fulfill(json=prediction), times=1)
        diagnose_image(page, image)
        assert page.locator("#injected").count() == 0
        assert page.evaluate("document.activeElement.matches('#result h2')")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        return page.inner_text("#result")

    with serve_in_thread(markup_run, advice_table) as client:
        page.goto(str(client.base_url))
        card_text = show_status("ok")
        assert all(text in card_text for text in (f"Rust {MARKUP}", "60.0%", f"Prune {MARKUP}", image.name))
        assert "What to do next" in show_status("uncertain")
        assert [text.split()[-1] for text in page.locator(".candidate").all_inner_texts()] == ["60.0%", "39.0%"]
        card_text = show_status("unfamiliar")
        assert not any(text in card_text for text in ("Rust", "healthy", "%"))

        page.select_option("#language", label="Kiswahili")
        assert page.inner_text("#result h2 [lang=sw]") == "Haijulikani"
        page.reload()
        wait_until_idle(page)
        assert page.locator("#safari-notice").is_hidden()
        with page.expect_download() as download:
            page.get_by_role("button", name="Export CSV").click()
        rows = list(csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig"))))
        assert [(row["label"], row["name"], row["status"]) for row in rows] == [
            (MARKUP, "Kutu", "ok"),
            (MARKUP, "Kutu", "uncertain"),
            ("", "", "unfamiliar"),
        ]
        assert {row["path"] for row in rows} == {f"'{image.name}"}

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Clear history").click()
        page.locator("#history").wait_for(state="hidden")
        diagnose_image(page, image)
        assert [each.probabilities for each in read_history(page)] == [markup_run.predict(image)[0].probabilities]


def test_app_shows_several_labels_and_severity(page, trial_run, tmp_path):
    predictions = plantkeras.predict(trial_run, get_sample_trial().images)
    expected = [
        max(
            (each for each in predictions if len(each.labels) == count and each.status == "ok"),
            key=lambda each: each.confidence,
        )
        for count in (0, 2)
    ]
    with host_directory(plantkeras.export(trial_run, format="web", out=tmp_path / "app").path) as url:
        page.goto(url)
        for prediction, title in zip(expected, ["No disease found", expected[1].label.replace("_", " ")], strict=True):
            diagnose_image(page, prediction.path)
            assert page.inner_text("#result h2") == title
            assert page.inner_text("#result .severity strong") == prediction.severity
        for actual, prediction in zip(read_history(page), expected, strict=True):
            assert (actual.label, actual.labels) == (prediction.label, prediction.labels)
            assert actual.confidence == pytest.approx(prediction.confidence, abs=0.02)


PREVIEW_PIXELS = """async () => {
  const [{ preview }] = await (await import("./history-store.js")).listDiagnoses();
  const bitmap = await createImageBitmap(preview);
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  return Array.from(context.getImageData(0, 0, bitmap.width, bitmap.height).data);
}"""


@pytest.mark.parametrize("backend", ["server", pytest.param("device", marks=pytest.mark.slow)])
def test_page_shows_percent_diseased_and_upright_overlay(page, mask_run, masked_leaves, tmp_path, backend):
    image = masked_leaves / "train" / "images" / "train1.png"
    expected, labels = plantkeras.load(mask_run).segment_image(image, (144, 96))
    if backend == "device":
        host = host_directory(plantkeras.export(mask_run, format="web", out=tmp_path / "app").path)
    else:
        host = serve_in_thread(mask_run)
    with host as client:
        page.goto(client if backend == "device" else str(client.base_url))
        diagnose_image(page, image)
        (actual,), pixels = read_history(page), np.reshape(page.evaluate(PREVIEW_PIXELS), (144, 96, 4))
    assert (actual.label, actual.percent_diseased) == (None, pytest.approx(expected.percent_diseased, abs=0.3))
    assert page.inner_text("#result h2") == f"{actual.percent_diseased:.1f}% diseased"
    is_magenta = pixels[..., 2] - pixels[..., 1] > 60
    assert (is_magenta & (labels == 2)).sum() > 0.6 * (is_magenta | (labels == 2)).sum()
