import base64
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest

import plantkeras
from plantkeras.datasets.manifest import Sample
from plantkeras.reports.findings import Findings
from plantkeras.reports.paths import PathShortener, name_directories
from plantkeras.runs import Run
from plantkeras.sources import build_manifest
from plantkeras.sources.tables.row_images import find_path_problem
from tests.synthetic_predictions import make_mask_report


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /srv/ann lee/my data/rust/a.jpg now", "see rust/a.jpg now"),
        ("/srv/ann lee/my data is read by train/a.csv.", "my data is read by train/a.csv."),
        ("cannot read '/Users/bob ray/old/a.jpg'", "cannot read 'a.jpg'"),
        (r"not found: C:\Users\bob ray\old\a.jpg", "not found: a.jpg"),
        ("../home/bob ray/Private/test.csv is the test split", "test.csv is the test split"),
        ("read ../../bob/Private/a.csv and ~/Private/b.csv", "read a.csv and b.csv"),
        (r"read mnt\c\Users\bob\a.csv", "read a.csv"),
        ("rust / scab, 1/2 of https://example.com/a/b", "rust / scab, 1/2 of https://example.com/a/b"),
    ],
)
def test_shorten_text_removes_only_outer_directories(text, expected):
    assert PathShortener([Path("/srv/ann lee/my data")]).shorten_text(text) == expected


def test_shorten_path_hides_names_of_several_users():
    samples = [Sample(path=Path(f"/home/{name}/a.jpg"), label="rust", source="moved.csv") for name in ("ann", "bob")]
    assert PathShortener.from_samples(samples).shorten_path(samples[0].path) == "a.jpg"


def test_shorten_text_replaces_user_name_that_ends_path(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/nfs/carol"))
    shortener = PathShortener([Path("/home/ann lee/images")])
    assert shortener.shorten_text("in /home/ann lee, /nfs/carol or /nfs/carol/a/b") == "in user1, user2 or b"


def test_name_directories_replaces_user_names(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/nfs/carol"))
    directories = ["/home/ann/run", "/mnt/c/Users/bob/run", "/scratch/carol/run", "/srv/field/run", "/home/ann/old"]
    names = name_directories(list(map(Path, directories)))
    assert names == ["user1/run", "user2/run", "user3/run", "field/run", "old"]


def test_shorten_path_distinguishes_equal_names_in_two_sources(tmp_path):
    paths = [tmp_path / source / "rust" / "1.jpg" for source in ("lab", "field")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    shortener = PathShortener.from_samples(Sample(path=path, label="rust", source=path.parts[-3]) for path in paths)
    assert list(map(shortener.shorten_path, paths)) == ["lab/rust/1.jpg", "field/rust/1.jpg"]


def test_shorten_path_does_linear_work_on_equal_names(tmp_path):
    paths = [tmp_path / f"plot{number}" / "1.jpg" for number in range(50)]
    for path in paths:
        path.parent.mkdir()
        path.touch()
    shortener = PathShortener.from_paths(paths)
    with mock.patch.object(shortener, "_get_relative_parts", wraps=shortener._get_relative_parts) as get_parts:
        assert list(map(shortener.shorten_path, paths)) == [f"{path.parent.name}/1.jpg" for path in paths]
    assert get_parts.call_count <= 2 * len(paths)


def test_ambiguous_cell_shows_only_its_file_name(tmp_path):
    problem = find_path_problem(r"D:\John Smith\x.jpg", [tmp_path / "a" / "x.jpg", tmp_path / "b" / "x.jpg"], tmp_path)
    assert PathShortener([tmp_path]).shorten_text(problem).startswith('"x.jpg" could be any of "a/x.jpg", "b/x.jpg"')


def decode_charts(page):
    return "".join(base64.b64decode(svg).decode() for svg in re.findall(r"svg\+xml;base64,([\w+/=]+)", page))


def test_no_page_contains_private_path(leaves, tiny, tmp_path, monkeypatch):
    """Two users on two drives have sources and runs of the same names, which are typed as relative paths."""
    ann, bob = tmp_path / "mnt" / "c" / "Users" / "ann lee", tmp_path / "home" / "bobray"
    images = shutil.copytree(leaves, ann / "images", ignore=shutil.ignore_patterns("*[67].jpg"))
    shutil.copytree(leaves, bob / "images", ignore=shutil.ignore_patterns("*[0-5].jpg"))
    private = shutil.copytree(leaves, bob / "Private" / "leaves", ignore=shutil.ignore_patterns("*[1-7].jpg"))
    (images / "rust" / "empty.jpg").touch()
    shutil.copy(images / "rust" / "rust-0.jpg", images / "rust" / "duplicate.jpg")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    rows = [f"{path},{path.parent.name}\n" for path in (*images.glob("*/*.jpg"), *private.glob("*/*.jpg"))]
    (ann / "test.csv").write_text("".join(["path,label\n", *rows, f"{ann}/Private/missing.jpg,rust\n"]))
    (tmp_path / "mnt" / "labels.csv").write_text((ann / "test.csv").read_text())

    def make_relative(path):
        return path.relative_to(Path.cwd(), walk_up=True)

    parent = plantkeras.train("sample", "apple", out=make_relative(bob / "run"), **tiny).path
    sources = [make_relative(user / "images") for user in (ann, bob)]
    run = plantkeras.train(sources, "apple", out=make_relative(ann / "run"), init_from=parent, **tiny)
    typed_images = [make_relative(path) for path in (images / "rust" / "empty.jpg", private / "rust" / "rust-0.jpg")]
    results = [
        run,
        plantkeras.audit(sources, out="audit"),
        plantkeras.audit("../mnt/labels.csv", out="table-audit"),
        plantkeras.evaluate(parent, make_relative(ann / "test.csv"), out="evaluation"),
        plantkeras.explain(run, typed_images, out="explain"),
        plantkeras.predict(run, typed_images),
        plantkeras.measure(typed_images),
        plantkeras.compare([parent, run], out="comparison"),
    ]
    mask_paths = [*images.glob("rust/rust-*.jpg"), *private.glob("rust/*.jpg")]
    make_mask_report(mask_paths, Findings(messages=[f"Read {typed_images[1]}."])).write(Run(Path("masks")))
    pages = [path.read_text() for path in tmp_path.rglob("*.html")] + [result._repr_html_() for result in results]
    assert len(pages) == 18
    for page in pages:
        text = re.sub(r"base64,[\w+/=]+", "", page + decode_charts(page))
        assert re.findall(rf".*(?:{re.escape(tmp_path.name)}|ann lee|bobray|Private|Users).*", text) == []

    assert ">rust/empty.jpg</td>" in run.report_file.read_text()
    assert all(text in run.model_card_file.read_text() for text in ("from the run run,", ">user1/images<"))
    assert "<small>rust/duplicate.jpg</small>" in Path("audit/audit.html").read_text()
    assert run.metrics["skipped"][0]["path"] == str(images / "rust" / "empty.jpg")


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
