"""The offline app on a static host: eviction, interrupted uploads and updates."""

import json
import shutil

import pytest

from benchmarks.phone_browser import diagnose_image, host_directory, wait_for_text, wait_until_cached
from plantkeras.runs import Run
from tests.apps.diagnosis.lookup_model import MODELS

OLD_MODEL, NEW_MODEL = MODELS["one label"], MODELS["grades"]
EVICT_CACHES = "async () => { for (const name of await caches.keys()) await caches.delete(name); }"
INSTALL_UPDATE = """async () => {
  const registration = await navigator.serviceWorker.getRegistration();
  const worker = await registration.update().then(() => registration.installing, () => null);
  while (worker && !["activated", "redundant"].includes(worker.state)) {
    await new Promise((resolve) => (worker.onstatechange = resolve));
  }
  return worker?.state === "activated";
}"""


@pytest.fixture
def site(fast_run, tmp_path):
    return OLD_MODEL.write_app(tmp_path / "site", fast_run)


@pytest.fixture
def image(tmp_path):
    return OLD_MODEL.write_images(tmp_path)[0]


def get_title(page, image):
    diagnose_image(page, image)
    return page.inner_text("#result h2")


@pytest.mark.parametrize("page_fixture", ["page", "firefox_page"])
def test_evicted_cache_is_refilled_or_reported(request, page_fixture, site, image):
    page = request.getfixturevalue(page_fixture)
    start_url = json.loads((site / "manifest.json").read_text())["start_url"]
    assert (site / start_url).is_file()  # S3 serves no directory index.
    with host_directory(site) as url:
        page.goto(url + start_url)
        wait_until_cached(page)
        page.evaluate(EVICT_CACHES)
        page.reload()
        wait_until_cached(page)
    page.reload()
    assert get_title(page, image) == "rust"
    wait_until_cached(page)

    page.evaluate(EVICT_CACHES)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    wait_for_text(page, "#offline-status", "Not saved for offline use")
    page.reload()
    assert "Connect to the internet" in page.inner_text("body")


def test_update_is_installed_only_once_every_file_is_whole(page, site, fast_run, image, tmp_path):
    run = Run.open(shutil.copytree(fast_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("saved_*")))
    run.model_card_file.write_text("<h1>The new card</h1>")
    update = NEW_MODEL.write_app(tmp_path / "update", run)
    config = json.loads((update / "app.json").read_text())
    with host_directory(site) as url:
        page.goto(url)
        wait_until_cached(page)
        assert get_title(page, image) == "rust"
        old_config = (site / "app.json").read_bytes()
        for name, content in [  # In the order of download, because a file that was once verified stays cached.
            ("service-worker.js", (update / "service-worker.js").read_bytes().rpartition(b"self.addEventListener")[0]),
            (config["model_card"], None),
            (config["model_card"], b"<h1>The n"),
            ("app.json", old_config),
            (config["device"]["model"][0]["url"], b"\0"),
        ]:
            # The browser can check for an update at any time, so the site must never be whole in between.
            (site / name).unlink(missing_ok=True)
            if content:
                (site / name).write_bytes(content)
            shutil.copytree(
                update, site, ignore=shutil.ignore_patterns(name), copy_function=shutil.copy, dirs_exist_ok=True
            )
            assert not page.evaluate(INSTALL_UPDATE), name
        page.reload()
        assert get_title(page, image) == "rust"

        shutil.copytree(update, site, copy_function=shutil.copy, dirs_exist_ok=True)
        card = site / config["model_card"]
        card.write_text(card.read_text() + "<p>Some hosts insert their own markup.</p>")
        assert page.evaluate(INSTALL_UPDATE)
    page.get_by_role("button", name="Use it").click()
    wait_for_text(page, "#model-name", config["model_id"])
    assert get_title(page, image) == "Severity severe"
    page.get_by_role("button", name="About this model").click()
    page.frame_locator("iframe").get_by_text("The new card").wait_for()


def test_first_visit_rejects_a_corrupt_part_and_joins_whole_ones(page, fast_run, image, tmp_path, monkeypatch):
    monkeypatch.setattr("plantkeras.apps.diagnosis.offline_app.MAX_PART_BYTES", 10**6)
    site = OLD_MODEL.write_app(tmp_path / "site", fast_run)
    parts = json.loads((site / "app.json").read_text())["device"]["runtime"]
    assert len(parts) > 1
    assert max(path.stat().st_size for path in site.iterdir()) == 10**6
    content = (path := site / parts[1]["url"]).read_bytes()
    path.write_bytes(bytes(len(content)))
    with host_directory(site) as url:
        page.goto(url)
        wait_for_text(page, "#result", f"{path.name} is missing or incomplete")
        path.write_bytes(content)
        page.get_by_role("button", name="Try again").click()
        assert get_title(page, image) == "rust"
