import shutil
from pathlib import Path

import pytest

import plantkeras
from plantkeras.datasets.manifest import Sample
from plantkeras.reports.paths import PathShortener
from plantkeras.sources import build_manifest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /srv/ann lee/my data/rust/a.jpg now", "see rust/a.jpg now"),
        ("/srv/ann lee/my data is read by train/a.csv.", "my data is read by train/a.csv."),
        ("cannot read '/Users/bob ray/old/a.jpg'", "cannot read 'a.jpg'"),
        (r"not found: C:\Users\bob ray\old\a.jpg", "not found: a.jpg"),
        ("rust / scab, 1/2 of https://example.com/a/b", "rust / scab, 1/2 of https://example.com/a/b"),
    ],
)
def test_shorten_text_changes_only_absolute_paths(text, expected):
    assert PathShortener([Path("/srv/ann lee/my data")]).shorten_text(text) == expected


def test_shorten_path_hides_names_of_several_users():
    samples = [Sample(path=Path(f"/home/{name}/a.jpg"), label="rust", source="moved.csv") for name in ("ann", "bob")]
    assert PathShortener.from_samples(samples).shorten_path(samples[0].path) == "a.jpg"


def test_only_data_files_contain_absolute_paths(leaves, tiny, tmp_path):
    root = tmp_path / "ann lee"
    images = shutil.copytree(leaves, root / "images")
    (images / "rust" / "empty.jpg").touch()
    shutil.copy(images / "rust" / "rust-0.jpg", images / "rust" / "duplicate.jpg")
    rows = [f"{path.relative_to(images)},{path.parent.name}\n" for path in images.glob("*/*.jpg")]
    (images / "labels.csv").write_text("".join(["path,label\n", *rows, f"{root}/other/missing.jpg,rust\n"]))
    parent = plantkeras.train("sample", "apple", out=root / "parent", **tiny).path
    options = {"path_column": "path", "label_column": "label"}

    run = plantkeras.train(images, "apple", out=root / "run", init_from=parent, **tiny, **options)
    results = [
        run,
        plantkeras.audit(images, out=root / "audit", **options),
        plantkeras.evaluate(parent, images / "labels.csv", out=root / "evaluation"),
        plantkeras.explain(run, [images / "rust" / "empty.jpg", images / "rust" / "rust-1.jpg"], out=root / "explain"),
        plantkeras.compare([parent, run], out=root / "comparison"),
    ]
    pages = [path.read_text() for path in root.rglob("*.html")] + [result._repr_html_() for result in results]
    assert len(pages) == 13
    assert not [page for page in pages if str(tmp_path) in page or "ann lee" in page]
    assert "<td>rust/empty.jpg</td>" in run.report_file.read_text()
    assert "from the run parent," in run.model_card_file.read_text()
    assert "<td>parent</td>" in run.report_file.read_text()
    assert 'title="rust/duplicate.jpg"' in (root / "audit" / "audit.html").read_text()
    assert str(images / "rust" / "empty.jpg") in run.metrics_file.read_text()


@pytest.mark.parametrize(
    "cell", ["file:///home/jdoe/x.jpg", "/data/John Smith/leaves/x.jpg", r"D:\John Smith\My Photos\x.jpg"]
)
def test_missing_image_shows_only_its_file_name(tmp_path, cell):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "labels.csv").write_text(f"path,label\na.jpg,rust\n{cell},rust")
    manifest = build_manifest(tmp_path / "labels.csv")
    shortener, (skipped,) = PathShortener.from_samples(manifest.samples), manifest.skipped
    assert shortener.shorten_path(skipped["path"]) == "x.jpg"
    assert 'row 3: "x.jpg" is not in' in shortener.shorten_text(skipped["reason"])
