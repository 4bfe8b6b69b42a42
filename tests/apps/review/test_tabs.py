"""Several tabs edit one table through outages, lost responses, restarts and reloads."""

import random

import pytest

from plantkeras.sources.loader import build_manifest
from tests.processes import TIMEOUT_SECONDS

TABLE = "path,label,grade\n0.jpg,rust,1\n1.jpg,scab,2\n2.jpg,mite,3\n"
CLASS_KEYS = {"mite": "1", "rust": "2", "scab": "3"}
ROW_COUNT, STEP_COUNT = 3, 70

# Each script is one task, so no response can change the page between what the user sees and the click.
EDIT_ROW = """([index, paletteId, name]) => {
  const cell = document.getElementById(`cell-${index}`);
  cell.click();
  const seen = cell.querySelector(paletteId === "classes" ? ".label" : ".label + .badge").textContent;
  document.querySelector(`#${paletteId} [title="${name}"]`).click();
  return seen.replace("Grade ", "");
}"""
RESOLVE_CONFLICTS = """(buttonId) => {
  if (!document.getElementById("conflict-banner").checkVisibility()) return [];
  document.getElementById("conflict-button").click();
  const shown = [...document.querySelectorAll("#conflict-list li")].map((item) =>
    [...item.querySelectorAll("button .name")].map((name) => name.textContent.match(/class\\d+|\\d+/g)));
  document.getElementById(buttonId).click();
  return shown;
}"""


@pytest.fixture
def tabs(open_page, open_tab, server):
    return open_page(TABLE, severity_column="grade"), open_tab(f"{server.url}?b")


def test_stale_tab_that_sets_a_grade_keeps_the_other_tabs_label(tabs, server, read_saved_cells):
    first, second = tabs
    server.faults["b"] = "down"
    first.press_keys(CLASS_KEYS["scab"])
    first.wait_for_status("Saved")
    second.press_keys("Shift+3")
    server.faults.clear()
    second.wait_for_status("Saved")

    assert (read_saved_cells()[0], read_saved_cells("severity")[0]) == ("scab", "3")
    first.wait_for_text("#cell-0 .label + .badge", "Grade 3")
    second.wait_for_text("#cell-0 .label", "scab")


@pytest.mark.parametrize(("button_number", "expected"), [(1, "scab"), (2, "mite")])
def test_conflict_is_shown_until_it_is_resolved(tabs, server, read_saved_cells, button_number, expected):
    first, second = tabs
    server.faults["b"] = "down"
    second.press_keys(f"{CLASS_KEYS['rust']} {CLASS_KEYS['mite']}")
    first.press_keys(CLASS_KEYS["scab"])
    first.wait_for_status("Saved")
    first.close()
    server.faults.clear()
    second.wait_for_status("Conflict")
    second.open_url(second.url)
    second.wait_for_status("Conflict")
    assert read_saved_cells()[0] == "scab"

    second.press_keys("c")
    assert second.list_texts("#conflict-list button") == ["Keep saved:scab, grade 1", "Use mine:mite, grade 1"]
    second.page.click(f"#conflict-list button:nth-of-type({button_number})")
    second.wait_for_status("Saved")
    assert read_saved_cells()[0] == expected


def test_undo_does_not_overwrite_another_tabs_edit(tabs, read_saved_cells):
    first, second = tabs
    first.press_keys(CLASS_KEYS["scab"])
    second.wait_for_text("#cell-0 .label", "scab")
    second.press_keys(CLASS_KEYS["mite"])
    first.wait_for_text("#cell-0 .label", "mite")
    first.press_keys("u")
    first.wait_for_status("Conflict")
    assert read_saved_cells()[0] == "mite"


def test_row_that_another_tab_edits_leaves_the_selection(tabs, read_saved_cells):
    first, second = tabs
    first.press_keys("Control+a")
    second.press_keys(CLASS_KEYS["scab"])
    first.wait_for_text("#selection-text", "2 selected")
    first.press_keys(CLASS_KEYS["rust"])
    first.wait_for_status("Saved")
    assert read_saved_cells() == ["scab", "rust", "rust"]


def test_own_edits_survive_a_lost_response_a_restart_and_a_reload(
    open_page, server, open_review, read_saved_cells, tmp_path
):
    tab = open_page(TABLE, severity_column="grade")
    server.faults["a"] = "lost"
    tab.press_keys(f"{CLASS_KEYS['scab']} {CLASS_KEYS['mite']} Shift+2 x")
    assert server.has_lost_response.wait(TIMEOUT_SECONDS)
    server.faults["a"] = "down"
    tab.page.reload()
    assert tab.list_texts("body") == ["Unavailable"]
    server.restart(lambda: open_review(tmp_path / "labels.csv", severity_column="grade").app)
    server.faults.clear()
    tab.open_url(tab.url)
    tab.wait_for_text("#cell-0 .label", "mite")
    tab.wait_for_status("Saved")
    assert (read_saved_cells(), read_saved_cells("severity")) == (["mite", "", "mite"], ["2", "2", "3"])


def test_page_says_when_the_browser_cannot_store_its_edits(open_page, server, read_saved_cells):
    tab = open_page(TABLE, severity_column="grade")
    tab.page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('The quota is exceeded.'); }; }")
    server.faults["a"] = "down"
    tab.press_keys(CLASS_KEYS["scab"])
    tab.wait_for_status("Not saved")
    assert "Keep this page open" in tab.list_texts("#error")[0]
    server.faults.clear()
    tab.wait_for_status("Saved")
    assert read_saved_cells()[0] == "scab"


def test_every_random_edit_is_saved_or_shown_as_a_conflict(open_page, open_tab, open_review, server, tmp_path):
    """Every edit writes a distinct name. It may be missing from the table only if a user saw it and chose another."""
    rng = random.Random(0)
    unused = {"classes": [f"class{n}" for n in range(1, STEP_COUNT)], "grades": list(map(str, range(1, STEP_COUNT)))}
    headings = [f"p({name})" for name in unused["classes"]] + [f"p(severity={name})" for name in unused["grades"]]
    header = ",".join(["path,label,severity,suggested_label,suggested_severity", *headings])
    rows = [f"{index}.jpg,class0,0,," + ",0" * len(headings) for index in range(ROW_COUNT)]
    tabs = {"a": open_page("\n".join([header, *rows])), "b": open_tab(f"{server.url}?b")}
    written, replaced, refused, conflicts = set(), set(), set(), []

    def resolve_conflicts(tab, *, uses_mine):
        for saved_names, own_names in tab.page.evaluate(RESOLVE_CONFLICTS, "use-all" if uses_mine else "keep-all"):
            conflicts.append(own_names)
            if uses_mine:
                replaced.update(set(saved_names) - set(own_names))
            else:
                refused.update(set(own_names) - set(saved_names))

    def wait_until_sent(tab):
        tab.page.wait_for_function("""() => {
          dispatchEvent(new Event("focus"));
          return /^(Saved|Conflict)$/.test(document.getElementById("save-status").textContent);
        }""")

    weights = {"edit": 12, "fault": 3, "recover": 2, "reload": 1, "restart": 1, "resolve": 1}
    for action in rng.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        name, tab = rng.choice(list(tabs.items()))
        match action:
            case "edit":
                palette_id = rng.choice(list(unused))
                written.add(value := unused[palette_id].pop())
                replaced.add(tab.page.evaluate(EDIT_ROW, [rng.randrange(ROW_COUNT), palette_id, value]))
                if name not in server.faults:
                    wait_until_sent(tab)
            case "fault":
                server.faults[name] = rng.choice(["down", "lost"])
            case "recover":
                server.faults.pop(name, None)
                wait_until_sent(tab)
            case "reload":
                tab.page.reload()
                if server.faults.get(name) == "down":  # The page cannot load until the server is back.
                    del server.faults[name]
                    tab.page.reload()
                tab.wait_until_loaded()
            case "restart":
                server.restart(lambda: open_review(tmp_path / "labels.csv").app)
            case "resolve":
                resolve_conflicts(tab, uses_mine=rng.random() < 0.5)

    server.faults.clear()
    while any(tab.page.evaluate("localStorage.length") for tab in tabs.values()):
        for tab in tabs.values():
            wait_until_sent(tab)
            resolve_conflicts(tab, uses_mine=False)
    samples = build_manifest(tmp_path / "labels-reviewed.csv").samples
    assert written - {name for each in samples for name in (each.label, each.severity)} - replaced - refused == set()
    assert conflicts, "the seed causes no conflict"
    for tab in tabs.values():
        for index, sample in enumerate(samples):
            tab.wait_for_text(f"#cell-{index} .caption > :first-child", f"{sample.label}Grade {sample.severity}")
        tab.wait_for_status("Saved")
