import json
import os
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from plantkeras.errors import InputError
from plantkeras.sources.synthetic import draw_leaf
from plantkeras.workflows.audit import audit

MARKUP = "a&lt;b" if os.name == "nt" else "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def flawed_source(tmp_path_factory):
    """One duplicate, one conflict, one leak, one empty file, and a class that has its own size."""
    root = tmp_path_factory.mktemp("flawed_source")
    rng = np.random.default_rng(0)
    leaves = {
        f"{'train' if number else 'test'}/{label}/{number}.jpg": draw_leaf(label, rng, size)
        for label, size in (("healthy", 64), ("rust", 80))
        for number in range(16)
    }
    leaves[f"train/rust/{MARKUP}.png"] = np.fliplr(leaves["train/rust/1.jpg"])
    leaves["train/healthy/conflict.jpg"] = leaves["train/rust/2.jpg"]
    leaves["test/rust/leak.jpg"] = np.rot90(leaves["train/rust/3.jpg"])
    for name, pixels in leaves.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / name), pixels)
    (root / "train/rust/empty.jpg").touch()
    return root


def test_audit_json_lists_every_problem(flawed_source, tmp_path):
    result = audit(flawed_source, out=tmp_path / "audit")
    content = json.loads((tmp_path / "audit/audit.json").read_text())
    assert content == result.as_dict()

    def sort_paths(*names):
        return sorted(str(flawed_source / name) for name in names)

    assert (content["count"], content["classes"]) == (32, {"healthy": 16, "rust": 16})
    assert len(content["duplicates"]) == 3
    assert [sorted(members) for members in content["conflicts"]] == [
        sort_paths("train/healthy/conflict.jpg", "train/rust/2.jpg")
    ]
    assert [sorted(members) for members in content["leaks"]] == [sort_paths("test/rust/leak.jpg", "train/rust/3.jpg")]
    assert sorted(entry["path"] for entry in content["skipped"]) == sort_paths(
        "train/healthy/conflict.jpg", "train/rust/2.jpg", "test/rust/leak.jpg", "train/rust/empty.jpg"
    )
    assert (content["size_accuracy"], content["size_shortcut"], content["background_shortcut"]) == (1, True, False)


def test_audit_text_reports_findings(flawed_source, capsys):
    result = audit(flawed_source)
    assert result.summary == (
        "32 images in 2 classes; 4 excluded, 3 sets of duplicates, 0 sets of repeated views, 1 label conflict, "
        "1 leak; size shortcut (100%, chance 50%). "
        "Not checked: other views of the same leaf, for 35 images without a group."
    )
    assert len(result.findings) == 4
    for expected in (result.summary, *result.findings, "empty.jpg: the file is empty", str(result.page)):
        assert expected in str(result)
    assert "Excluded 1 test image" in capsys.readouterr().err


def test_audit_page_embeds_thumbnails_with_escaped_names(flawed_source):
    result = audit(flawed_source)
    page = result.page.read_text(encoding="utf-8")
    assert page.count('src="data:image/jpeg') == 3 * 2 + 2 * 6
    assert MARKUP not in page
    assert "Duplicates with different labels" in result._repr_html_()


def test_audit_reports_coverage_of_each_check(tmp_path):
    rng = np.random.default_rng(0)
    for label in ("healthy", "rust"):
        (tmp_path / label).mkdir()
        leaf = draw_leaf(label, rng)
        cv2.imwrite(tmp_path / label / "a.jpg", leaf)
        cv2.imwrite(tmp_path / label / "b.jpg", leaf[30:, 20:-20])
    result = audit(tmp_path)
    content = result.as_dict()
    assert (len(content["repeated_views"]), content["duplicates"], content["has_given_split"]) == (2, [], False)
    assert content["checks"]["pixels"] == {"image_count": 4, "set_count": 2}
    assert content["checks"]["capture_time"] == content["checks"]["given_group"] == {"image_count": 0, "set_count": 0}
    assert "leak" not in result.summary
    for text in (str(result), result.page.read_text(encoding="utf-8")):
        assert "by pixels: 2 sets among 4 images" in text
        assert "No split was given" in text
        assert "No group was given for 4 images" in text


def test_given_group_across_splits_counts_as_leak(flawed_source, tmp_path):
    rows = [
        f"{flawed_source}/train/rust/{number}.jpg,rust,plot,{split}" for number, split in ((4, "train"), (5, "test"))
    ]
    (tmp_path / "table.csv").write_text("\n".join(["path,label,group,split", *rows]))
    result = audit(tmp_path / "table.csv")
    assert ", 1 leak;" in result.summary
    assert result.unchecked == ["There are too few classes, or too few groups in a class, to check for shortcuts."]


def test_audit_without_out_writes_only_to_cache(flawed_source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = sorted(flawed_source.rglob("*"))
    assert audit(flawed_source).page.is_relative_to(os.environ["PLANTKERAS_CACHE"])
    assert (sorted(flawed_source.rglob("*")), list(tmp_path.iterdir())) == (before, [])


def test_audit_rejects_existing_output_directory(flawed_source):
    with pytest.raises(InputError, match="already exists"):
        audit(flawed_source, out=flawed_source)


def test_audit_applies_source_options(flawed_source):
    assert audit(flawed_source, drop=["healthy"]).classes == {"rust": 17}


def test_audit_accepts_source_without_readable_images(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        (tmp_path / label / "leaf.jpg").touch()
    content = audit(tmp_path).as_dict()
    assert (content["count"], len(content["skipped"]), content["background_accuracy"]) == (0, 2, None)


def test_audit_imports_no_ml_or_plotting_library(flawed_source):
    script = (
        "import sys; from plantkeras.workflows.audit import audit; audit(sys.argv[1]);"
        "print(*{'tensorflow', 'keras', 'sklearn', 'matplotlib', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, flawed_source], text=True).strip() == ""


def test_audit_counts_individual_labels_and_grades(leaves, tmp_path):
    images = sorted(leaves.glob("rust/*.jpg"))
    copies = [shutil.copy(image, tmp_path) for image in images[:3]]
    cells = ["1,1,2", "1,0,1", "0,1,1", "0,0,0", "1,1,2", *["1,1,3", "1,1,1", "0,1,"]]
    rows = [f"{path},{row}" for path, row in zip([*images[:5], *copies], cells, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,rust,scab,severity", *rows]))
    result = audit(tmp_path / "labels.csv", severity_column="severity")
    content = result.as_dict()
    assert (content["classes"], content["grades"]) == ({"rust": 1, "scab": 3}, {"0": 1, "1": 1, "2": 1})
    assert content["label_sets"] == {"scab": 2, "none": 1, "rust + scab": 1}
    assert len(content["conflicts"]) == 2
    assert 'has the grade "3"' in content["skipped"][0]["reason"]
    assert "1  none\n        1  grade 0" in str(result)
    assert '<th scope="row">grade 2</th>' in result.page.read_text(encoding="utf-8")


def test_audit_page_shows_directory_of_each_copy_and_every_conflicting_grade(leaves, tmp_path):
    names = [f"plot{index}/leaf.jpg" for index in range(9)]
    for name in names:
        (tmp_path / name).parent.mkdir()
        shutil.copy(leaves / "rust" / "rust-0.jpg", tmp_path / name)
    rows = [f"{name},rust,{4 if name == names[-1] else 1}" for name in names]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,severity", *rows]))
    page = audit(tmp_path / "labels.csv", severity_column="severity").page.read_text(encoding="utf-8")
    captions = re.findall(r"<b>grade (\d)</b>.*?<small>(.*?)</small>", page, re.DOTALL)
    assert captions[:2] == [("1", names[0]), ("4", names[-1])]
    assert len({name for _, name in captions}) == len(captions) == 6


def test_audit_claims_no_shortcut_only_if_probes_could_find_one(leaves, masked_leaves, tmp_path):
    masks_only = audit(masked_leaves / "test", masks=masked_leaves / "test" / "masks")
    assert "No image has a label, so none was checked for shortcuts." in masks_only.unchecked
    few_images = audit(
        shutil.copytree(leaves, tmp_path / "images", ignore=shutil.ignore_patterns("*[2-7].jpg")),
        drop=["rust", "healthy"],
    )
    for result in masks_only, few_images:
        for text in str(result), result.page.read_text(encoding="utf-8"):
            assert "shortcuts not checked" in text
            assert "no shortcut found" not in text
    assert "no shortcut found" in audit(leaves).summary
