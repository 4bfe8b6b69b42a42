"""Each page of a TIFF file, and each box of a table, gets its own result."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import plantkeras
from plantkeras.cli import main
from plantkeras.errors import ImageDecodeError
from plantkeras.images import codec
from tests.drawn_leaves import create_paper, draw_spotted_leaf, draw_two_leaves

PAGES = [create_paper(), draw_spotted_leaf()[0], draw_two_leaves()]


@pytest.fixture(autouse=True)
def scan_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, *others = map(Image.fromarray, PAGES)
    first.save("scan.tif", save_all=True, append_images=others, compression="tiff_lzw")
    Image.fromarray(PAGES[1]).save("leaf.png")


def get_areas(measurements):
    return [(each.leaf_pixels, each.percent_diseased) for each in measurements]


def test_measure_gives_a_result_and_a_mask_for_each_page():
    measurements = plantkeras.measure("scan.tif", out="out")
    assert get_areas(measurements) == get_areas(plantkeras.measure(PAGES))
    assert [Path(each.mask).name for each in measurements] == [f"scan-page{index}.png" for index in range(3)]
    assert str(measurements[1]).startswith("scan.tif, page 1: ")


@pytest.mark.parametrize("per_leaf", [False, True])
def test_predict_gives_a_result_for_each_page(fast_run, per_leaf):
    predictions, expected = (plantkeras.predict(fast_run, images, per_leaf=per_leaf) for images in ("scan.tif", PAGES))
    assert [each.probabilities for each in predictions] == [each.probabilities for each in expected]
    assert [each.as_dict()["page_index"] for each in predictions] == [0, 1, 2, *[2] * per_leaf]


def test_printed_results_name_the_page(fast_run, capsys):
    for command in ["measure"], ["predict", str(fast_run.path)]:
        main([*command, "leaf.png", "scan.tif", "--csv"])
        rows = csv.DictReader(capsys.readouterr().out.splitlines())
        assert [row["page_index"] for row in rows] == ["", "0", "1", "2"]
        main([*command, "leaf.png", "scan.tif", "--json"])
        assert [json.loads(line).get("page_index") for line in capsys.readouterr().out.splitlines()] == [None, 0, 1, 2]


def test_table_row_is_repeated_for_each_page_unless_it_names_one():
    Path("trial.csv").write_text("path,plot,page\nscan.tif,A,\nscan.tif,B,2\nscan.tif,C,4")
    results = plantkeras.measure("trial.csv", group_by="plot")
    expected = [("A", 0), ("A", 1), ("A", 2), ("B", 1), ("C", None)]
    assert [(row["plot"], row["page_index"]) for row in results.rows] == expected
    assert (results[-1].status, results[-1].reason) == ("error", 'the page "4" is not from 1 to 3')
    assert results.groups[0]["clusters"] == 3


def test_decoding_without_a_page_refuses_several():
    with pytest.raises(ImageDecodeError, match="has 3 pages"):
        codec.decode_image(Path("scan.tif").read_bytes())


def test_each_page_has_the_pixel_limit(monkeypatch):
    Image.new("RGB", (8, 8)).save("scan.tif", save_all=True, append_images=[Image.new("RGB", (80, 80))])
    monkeypatch.setattr(codec, "MAX_PIXELS", 100)
    assert ["over the limit" in (each.reason or "") for each in plantkeras.measure("scan.tif")] == [False, True]


def test_thumbnail_is_not_a_page():
    page = Image.fromarray(PAGES[1])
    page.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 0}}
    page.reduce(4).save("pyramid.tif", append_images=[page], tiffinfo={ExifTags.Base.NewSubfileType: 1})
    assert np.array_equal(codec.decode_image(Path("pyramid.tif").read_bytes()), PAGES[1])


@pytest.fixture
def boxed_images():
    """Two images side by side in pair.png, and a table with the box of each and one outside the image."""
    images = [PAGES[1], PAGES[2]]
    Image.fromarray(np.hstack(images)).save("pair.png")
    height, width, _ = PAGES[1].shape
    boxes = (f"pair.png,{index * width},0,{(index + 1) * width},{height}" for index in range(3))
    Path("boxes.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax", *boxes]))
    return images


def test_row_gets_the_result_of_its_box(boxed_images, fast_run):
    *measurements, outside = plantkeras.measure("boxes.csv")
    assert get_areas(measurements) == get_areas(plantkeras.measure(boxed_images))
    assert (outside.status, "outside its image" in outside.reason) == ("error", True)
    predictions, expected = (plantkeras.predict(fast_run, images) for images in ("boxes.csv", boxed_images))
    assert [each.probabilities for each in predictions[:2]] == [each.probabilities for each in expected]


def test_boxes_can_be_ignored(boxed_images, capsys):
    assert main(["measure", "boxes.csv", "--boxes", "ignore", "--json"]) == 0
    leaf_pixels = [json.loads(line)["leaf_pixels"] for line in capsys.readouterr().out.splitlines()]
    assert leaf_pixels == [plantkeras.measure("pair.png")[0].leaf_pixels] * 3


def test_columns_that_could_describe_a_plant_need_the_boxes_option():
    Path("trial.csv").write_text("image,x,y,width,height\nleaf.png,1,2,30,40")
    with pytest.raises(plantkeras.InputError, match="--boxes crop or --boxes ignore"):
        plantkeras.measure("trial.csv")
    assert [plantkeras.measure("trial.csv", boxes=mode)[0].status for mode in ("crop", "ignore")] == [
        "unfamiliar",
        "ok",
    ]


def test_columns_that_could_be_leaf_positions_or_map_bounds_need_the_boxes_option():
    Path("trial.csv").write_text("image,left,top,right,bottom\nleaf.png,1,2,5,6")
    with pytest.raises(plantkeras.InputError, match="--boxes crop or --boxes ignore"):
        plantkeras.measure("trial.csv")


def test_leaves_in_a_box_have_the_coordinates_of_the_image(boxed_images):
    expected = [
        each.box._replace(x=each.box.x + PAGES[1].shape[1]) for each in plantkeras.measure(PAGES[2], per_leaf=True)
    ]
    assert [each.box for each in plantkeras.measure("boxes.csv", per_leaf=True)[1:3]] == expected
