import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import plantkeras
from plantkeras.cli import main
from plantkeras.segmentation.masks import LEAF, LESION
from plantkeras.segmentation.severity import measure_image
from tests.drawn_leaves import create_paper, draw_spotted_leaf, draw_two_leaves


@pytest.fixture(autouse=True)
def image_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for name, image in ("leaf", draw_spotted_leaf()[0]), ("blank", create_paper()), ("sheet", draw_two_leaves()):
        Image.fromarray(image).save(f"images/{name}.png")


def test_json_has_a_line_for_each_status_and_needs_no_tensorflow(start_command):
    setup = "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'scipy', 'sklearn']))"
    command = start_command("measure", "images/leaf.png", "images/blank.png", "missing.png", "--json", setup=setup)
    command.assert_exit(1, "by color")
    leaf, blank, missing = (json.loads(line) for line in command.output.splitlines() if line.startswith("{"))
    _, leaf_mask, lesion_mask = draw_spotted_leaf()
    assert leaf == {
        "path": "images/leaf.png",
        "percent_diseased": pytest.approx(100 * lesion_mask.sum() / leaf_mask.sum(), abs=1),
        "leaf_pixels": pytest.approx(leaf_mask.sum(), rel=0.03),
        "lesion_count": 3,
        "status": "ok",
        "method": "colour",
    }
    assert (blank["status"], blank["percent_diseased"], blank["reason"]) == ("unfamiliar", None, "no leaf was found")
    assert missing["status"] == "error"


def test_per_leaf_csv_has_a_row_for_each_leaf_and_for_a_blank_image(capsys):
    assert main(["measure", "images/sheet.png", "images/blank.png", "--per-leaf", "--csv"]) == 0
    healthy, diseased, blank = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [row["leaf_index"] for row in (healthy, diseased, blank)] == ["0", "1", ""]
    assert [float(row["percent_diseased"]) for row in (healthy, diseased)] == pytest.approx([0, 25], abs=2.5)
    assert [int(healthy[f"box_{x}"]) for x in ("x", "y", "width", "height")] == pytest.approx([20, 70, 121, 61], abs=4)


def test_box_is_in_the_upright_image():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(draw_two_leaves())).save("rotated.png", exif=exif)
    rotated, upright = (plantkeras.measure(path, per_leaf=True) for path in ("rotated.png", "images/sheet.png"))
    assert [leaf.box for leaf in rotated] == [leaf.box for leaf in upright]


def test_out_writes_the_measured_mask_and_keeps_equal_stems_apart():
    Image.fromarray(draw_two_leaves()).save("LEAF.png")
    results = plantkeras.measure(["images/leaf.png", "LEAF.png"], out="out")
    assert [Path(each.mask).as_posix() for each in results] == ["out/masks/leaf.png", "out/masks/LEAF-2.png"]
    for each in results:
        labels = np.array(Image.open(each.mask))
        assert np.count_nonzero(labels) == each.leaf_pixels
        assert 100 * (labels == LESION).sum() / each.leaf_pixels == pytest.approx(each.percent_diseased, abs=0.001)
    with pytest.raises(plantkeras.InputError, match="already exists"):
        plantkeras.measure("images", out="out")


def test_directory_excludes_masks_and_overlays_of_earlier_output(capsys):
    expected = [each.path for each in plantkeras.measure("images", out="images/first")]
    assert [each.path for each in plantkeras.measure("images")] == expected
    assert main(["measure", "images", "--json", "--out", "images/second"]) == 0
    assert [json.loads(line)["path"] for line in capsys.readouterr().out.splitlines()] == expected
    assert len(plantkeras.measure("images/first/overlays")) == len(expected) == 3


def test_per_leaf_overlay_shows_each_box():
    results = plantkeras.measure("images/sheet.png", per_leaf=True, out="out")
    overlay = np.array(Image.open(results[0].overlay).convert("L"))
    assert [overlay[y + height - 1, x + 3] < 80 for x, y, _, height in (each.box for each in results)] == [True, True]


@pytest.mark.parametrize(
    "text",
    [
        "path\nimages/leaf.png\nimages/gone.png\n",
        "images/leaf.png\nimages/gone.png\n",
        "image_id\nleaf\ngone\n",
        "Trial 3\n\nplot;file;grade\n1;images\\leaf.png;2\n2;gone.png;\n",
    ],
)
def test_table_needs_no_labels_and_reports_a_missing_image(text):
    Path("trial.csv").write_text(text)
    found, missing = plantkeras.measure("trial.csv")
    assert (Path(found.path).name, found.lesion_count, missing.status) == ("leaf.png", 3, "error")


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "lists no images"), ("path\n", "lists no images"), ("path\ngone.png\n", "names no image"), (None, "exist")],
)
def test_table_without_images_is_rejected(text, message):
    if text is not None:
        Path("trial.csv").write_text(text)
    with pytest.raises(plantkeras.InputError, match=message):
        plantkeras.measure("trial.csv")


def test_table_options_select_the_column_and_directory():
    Path("trial.csv").write_text("before,after\nblank.png,leaf.png\n")
    with pytest.raises(plantkeras.InputError, match="--path-column"):
        plantkeras.measure("trial.csv")
    assert plantkeras.measure("trial.csv", path_column="after", photos="images")[0].lesion_count == 3


def test_any_segmenter_can_supply_the_label_mask():
    class FixedSegmenter:
        method = "fixed"

        def segment_image(self, pixels):
            return np.uint8([[0, LESION, LEAF, LEAF, LESION]])

    (measurement,), _ = measure_image(create_paper(height=1, width=5), FixedSegmenter())
    assert str(measurement) == "image: 50.0% diseased by fixed, 2 lesions, ok"


def test_notebook_table_escapes_paths():
    assert "&lt;b&gt;.png" in plantkeras.measure(["<b>.png", "images/leaf.png"])._repr_html_()
