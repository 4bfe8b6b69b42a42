import pytest
from PIL import Image

from plantkeras.errors import InputError
from plantkeras.sources.loader import build_manifest
from plantkeras.sources.options import SourceOptions


@pytest.fixture
def read_layout(tmp_path):
    """A function that creates files, and returns the messages and the (label, mask) of each included image."""

    def read(files, sources, masks, **options):
        for name in files.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4)).save(tmp_path / name)
        options = SourceOptions(masks=masks and tmp_path / masks, **options)
        manifest = build_manifest([tmp_path / name for name in sources.split()], options)

        def shorten_path(path):
            return path and path.relative_to(tmp_path).as_posix()

        rows = {shorten_path(s.path): (s.label, shorten_path(s.label_mask_path)) for s in manifest.included_samples}
        return rows, "\n".join(manifest.messages)

    return read


@pytest.mark.parametrize(
    ("image", "mask", "source", "masks"),
    [
        ("trial/a.jpg", "drawn/A.png", "trial", "drawn"),
        ("trial/a.jpg", "drawn/a_mask.png", "trial", "drawn"),
        ("trial/a.jpg", "drawn/a.jpg.png", "trial", "drawn"),
        ("trial/a.jpg", "trial/drawn/a.png", "trial", "trial/drawn"),
        ("trial/images/a.jpg", "trial/annotations/a.png", "trial", "trial/annotations"),
        ("trial/images/a.png", "trial/masks/a.png", "trial", "trial"),
        ("trial/a.jpg", "trial/a.png", "trial", "trial"),
        ("trial/a.png", "trial/a-mask.png", "trial", "trial"),
    ],
)
def test_flat_source_is_unlabeled(read_layout, image, mask, source, masks):
    rows, messages = read_layout(f"{image} {mask}", source, masks)
    assert rows == {image: ("", mask)}
    assert messages == "Masks: 1 image, of which 1 without a label."


@pytest.mark.parametrize("options", [{"task": "multilabel"}, {"severity_column": "grade"}])
def test_image_directory_is_no_class_beside_label_sets_or_grades(read_layout, tmp_path, options):
    (tmp_path / "t.csv").write_text("path,label,grade\na.jpg,rust,1\nb.jpg,scab,2\n")
    rows, _ = read_layout("a.jpg b.jpg images/c.jpg m/c.png", "t.csv images", "m", **options)
    assert rows == {"a.jpg": ("rust", None), "b.jpg": ("scab", None), "images/c.jpg": ("", "m/c.png")}


def test_labels_and_masks_are_independent(read_layout):
    files = "s/rust/a.jpg s/rust/b.jpg s/scab/a.jpg s/c.jpg images/d.jpg images/e.jpg"
    rows, messages = read_layout(f"{files} s/m/scab/a.png s/m/c.png s/m/d.png s/m/orphan.png", "s images", "s/m")
    assert rows == {
        "s/rust/a.jpg": ("rust", None),
        "s/rust/b.jpg": ("rust", None),
        "s/scab/a.jpg": ("scab", "s/m/scab/a.png"),
        "s/c.jpg": ("", "s/m/c.png"),
        "images/d.jpg": ("", "s/m/d.png"),
    }
    assert 'no image has the file stem of 1 mask: "orphan.png"' in messages
    assert "Left out 1 image with neither a label nor a mask" in messages


@pytest.mark.parametrize(
    ("table", "options", "labels"),
    [
        ("path,label\na.jpg,rust\nb.jpg,scab\nc.jpg,\n", {}, ["rust", "scab", ""]),
        ("path,label\na.jpg,rust\nb.jpg,scab\nc.jpg,\n", {"label_column": "none"}, ["", "", ""]),
        ("path,label\na.jpg,\nb.jpg,\nc.jpg,\n", {}, ["", "", ""]),
        ("path,plant_id,split\na.jpg,1,train\nb.jpg,1,train\nc.jpg,2,test\n", {}, ["", "", ""]),
    ],
)
def test_table_row_with_mask_needs_no_label(read_layout, tmp_path, table, options, labels):
    (tmp_path / "t.csv").write_text(table)
    rows, _ = read_layout("a.jpg b.jpg c.jpg m/a.png m/b.png m/c.png", "t.csv", "m", **options)
    assert list(rows.values()) == [(label, f"m/{stem}.png") for label, stem in zip(labels, "abc", strict=True)]


@pytest.mark.parametrize(
    ("files", "masks", "message"),
    [
        ("s/a.jpg", "m", "is not a directory"),
        ("s/a.jpg m/b.png", "m", r'no mask .* "b.png", and the images "a.jpg"'),
        ("s/rust/a.jpg s/scab/a.jpg m/a.png", "m", r"a\.png matches several images"),
        ("s/a.jpg m/x/a.png m/y/a.png", "m", r"a\.jpg matches several masks"),
        ("s/a.jpg", "s", "every image of the source is in --masks"),
    ],
)
def test_unusable_layout_is_rejected(read_layout, files, masks, message):
    with pytest.raises(InputError, match=message):
        read_layout(files, "s", masks)


def test_class_named_like_masks_gets_hint(read_layout):
    _, messages = read_layout("s/images/a.jpg s/annotations/a.png", "s", None)
    assert '"annotations" is read as a class. If it holds masks, give that directory to --masks' in messages
