"""Boxes as samples: their formats, their bounds, their crops and their groups."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

import plantkeras
from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import read_samples, write_samples
from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.images.codec import decode_image
from plantkeras.sources import SourceOptions, build_manifest, load_dataset
from plantkeras.splitting.stratified import assign_splits

WIDTH, HEIGHT = 200, 100
BOXES = [("a", "rust", (20, 10, 40, 30)), ("a", "scab", (100, 50, 100, 50)), ("b", "scab", (0, 0, 50, 20))]


def format_rows(header, get_cells):
    return "\n".join([header, *(f"{name}.png,{label},{get_cells(*box)}" for name, label, box in BOXES)])


def format_coco(boxes=BOXES, size=(WIDTH, HEIGHT), padding=""):
    images = [{"id": name, "file_name": f"{name}.png", "width": size[0], "height": size[1]} for name in "ab"]
    annotations = [
        {"image_id": name, "category_id": len(label) + ord(label[0]), "bbox": box} for name, label, box in boxes
    ]
    categories = [{"id": len(label) + ord(label[0]), "name": label} for label in ("rust", "scab")]
    return json.dumps({"images": images, "info": padding, "annotations": annotations, "categories": categories})


def format_voc(image):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{label}</name><bndbox>{corners.format(x, y, x + width, y + height)}</bndbox></object>"
        for name, label, (x, y, width, height) in BOXES
        if name == image
    )
    return f"<annotation><filename>old.jpg</filename><size><width>0</width></size>{objects}</annotation>"


YOLO_A, YOLO_B = "0 0.2 0.25 0.2 0.3\n1 0.75 0.75 0.5 0.5 0.9\n", "1 0 0 0.25 0.1 0.1 0.2"
EXPORTS = {
    "coco": {"annotations/instances.json": format_coco(padding="x" * 70_000)},
    "voc": {
        "Annotations/a.xml": format_voc("a"),
        "Annotations/b.xml": format_voc("b"),
        "ImageSets/Main/rust_train.txt": "a 1\nb -1\n" * 4,
    },
    "yolo": {"labels/a.txt": YOLO_A, "labels/b.txt": YOLO_B, "data.yaml": "train: images\nnames: [rust, scab]"},
    "darknet": {"images/a.txt": YOLO_A, "images/b.txt": YOLO_B, "obj.names": "rust\nscab"},
    "list": {
        "_annotations.txt": "a.png 20,10,60,40,0 100,50,200,100,1\nb.png 0,0,50,20,1",
        "_classes.txt": "rust\nscab",
    },
    "corners": {
        "boxes.csv": format_rows(
            "filename,class,width,height,xmin,ymin,xmax,ymax", lambda x, y, w, h: f"200,100,{x},{y},{x + w},{y + h}"
        )
    },
    "sizes": {"boxes.csv": format_rows("path,kind,bbox_x,bbox_y,bbox_width,bbox_height", "{},{},{},{}".format)},
    "resized": {
        "boxes.csv": format_rows(
            "path,label,width,height,x,y,w,h", lambda *box: ",".join(str(2 * each) for each in (WIDTH, HEIGHT, *box))
        )
    },
    "cell": {"boxes.csv": format_rows("path,label,bbox", '"[{}, {}, {}, {}]"'.format)},
    "centers": {
        "boxes.csv": format_rows(
            "path,label,x_center,y_center,w,h",
            lambda x, y, w, h: f"{(x + w / 2) / WIDTH},{(y + h / 2) / HEIGHT},{w / WIDTH},{h / HEIGHT}",
        )
    },
}


@pytest.fixture
def create_export(tmp_path):
    def create_files(files, images=("images/a.png", "images/b.png")):
        root = tmp_path / "export"
        for name in (*files, *images):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (root / name).write_text(text)
        for seed, name in enumerate(images):
            Image.fromarray(np.random.default_rng(seed).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)).save(
                root / name
            )
        return root

    return create_files


def get_boxes(manifest):
    return [(sample.path.stem, sample.label, sample.box) for sample in manifest.included_samples]


@pytest.mark.parametrize("name", EXPORTS)
def test_export_gives_one_sample_per_box(create_export, name):
    manifest = build_manifest(create_export(EXPORTS[name]))
    assert (get_boxes(manifest), manifest.skipped) == (BOXES, [])


@pytest.mark.parametrize(("name", "file"), [("coco", "annotations/instances.json"), ("yolo", "data.yaml")])
def test_export_is_read_by_its_file(create_export, name, file):
    assert get_boxes(build_manifest(create_export(EXPORTS[name]) / file)) == BOXES


@pytest.mark.parametrize("file", ["data.yaml", "leaves.yaml", "train.yaml", "Coffee_val.YML"])
@pytest.mark.parametrize("extra", ["", "# See preview.jpg", "download: https://example.org/leaves.png"])
def test_yolo_names_do_not_depend_on_the_name_or_other_content_of_the_yaml(create_export, file, extra):
    config = f"{extra}\ntrain: images\nnames: [rust, scab]"
    root = create_export({"labels/a.txt": YOLO_A, "labels/b.txt": YOLO_B, file: config})
    assert get_boxes(build_manifest(root)) == get_boxes(build_manifest(root / file)) == BOXES


@pytest.mark.parametrize(
    ("names", "expected"), [("{0: 1, 1: 5}", ["1", "5"]), ("{0: rust, 1: scab, 2: scab}", ["rust", "scab"])]
)
def test_yolo_names_may_be_numeric_or_repeated(create_export, names, expected):
    assert build_manifest(create_export({"labels/a.txt": YOLO_A, "x.yaml": f"names: {names}"})).classes == expected


@pytest.mark.parametrize("number_format", ["%.2f", "%.6f", "%.18e"])
def test_yolo_class_ids_may_be_floats(create_export, number_format):
    root = create_export(EXPORTS["yolo"])
    np.savetxt(root / "labels/a.txt", [[0, 0.2, 0.25, 0.2, 0.3], [1, 0.75, 0.75, 0.5, 0.5]], number_format)
    (root / "labels/b.txt").write_text("1.0 0.125 0.1 0.25 0.2")
    assert get_boxes(build_manifest(root)) == BOXES


def test_coco_crowd_region_labels_its_image_but_is_not_a_sample(create_export):
    document = json.loads(format_coco())
    for annotation, is_crowd in zip(document["annotations"], (0, 0, 1), strict=True):
        annotation["iscrowd"] = is_crowd
    root = create_export({"coco.json": json.dumps(document)})
    manifest = build_manifest(root)
    assert get_boxes(manifest) == BOXES[:2]
    assert "annotation 3: it has iscrowd=1" in manifest.skipped[0]["reason"]
    assert get_boxes(build_manifest(root, SourceOptions(boxes="ignore"))) == [("b", "scab", None)]


@pytest.mark.parametrize(
    ("file", "template", "brackets"),
    [
        ("data.yaml", "train: images\nnames: NESTED", "[]"),
        ("coco.json", '{"images": [], "categories": [], "annotations": NESTED}', "[]"),
        ("labels.json", '{"a.png": "rust", "b.png": NESTED}', "[]"),
        ("labels.jsonl", '{"path": "a.png", "label": NESTED}', "[]"),
        ("cvat.xml", "<annotations>NESTED</annotations>", ("<a>", "</a>")),
        ("a.xml", "<annotation>NESTED</annotation>", ("<a>", "</a>")),
    ],
)
def test_deeply_nested_file_raises_input_error(create_export, file, template, brackets):
    depth = 500_000
    root = create_export({file: template.replace("NESTED", brackets[0] * depth + brackets[1] * depth)})
    with pytest.raises(InputError, match=file):
        build_manifest(root)


@pytest.mark.parametrize("name", ["coco", "corners"])
def test_ignored_boxes_label_whole_images(create_export, name):
    root = create_export(EXPORTS[name])
    assert get_boxes(build_manifest(root, SourceOptions(boxes="ignore"))) == [("b", "scab", None)]
    manifest = build_manifest(root, SourceOptions(boxes="ignore", task="multilabel"))
    assert get_boxes(manifest) == [("a", "rust + scab", None), ("b", "scab", None)]


def test_class_directories_take_precedence_over_boxes(create_export):
    root = create_export({"x/a.xml": format_voc("a"), "y/b.xml": format_voc("b")}, ["x/a.png", "y/b.png"])
    assert build_manifest(root).classes == ["x", "y"]
    assert "--boxes crop" in build_manifest(root).messages[-1]
    assert get_boxes(build_manifest(root, SourceOptions(boxes="crop"))) == BOXES


@pytest.mark.parametrize(
    ("files", "directories"),
    [
        ({f"{split}/_annotations.coco.json": format_coco() for split in ("train", "valid")}, ["train", "valid"]),
        ({f"annotations/instances_{s}2017.json": format_coco() for s in ("train", "val")}, ["train2017", "val2017"]),
        ({f"labels/{split}/a.txt": YOLO_A for split in ("train", "val")}, ["images/train", "images/val"]),
        (
            {"x/labels/a.txt": YOLO_A, "y/labels/a.txt": YOLO_A}
            | {"data.yaml": "train: ../x/images\nval: [y/images]\nnames: {0: rust, 1: scab}"},
            ["x/images", "y/images"],
        ),
    ],
)
def test_export_gives_splits_to_equal_file_names(create_export, files, directories):
    root = create_export(files, [f"{directory}/{name}.png" for directory in directories for name in "ab"])
    manifest = build_manifest(root)
    assert not manifest.skipped
    splits = {sample.path.parent: sample.split for sample in manifest.samples}
    assert splits == {root / directories[0]: "train", root / directories[1]: "val"}


@pytest.mark.parametrize(
    ("box", "reason"),
    [
        ([150, 0, 60, 10], 'the box "150 0 60 10" is outside its image of 200 × 100 pixels'),
        ([5, -3, 10, 10], "is outside its image"),
        ([5, 5, 0, 10], "covers no pixel"),
        ([5, 5, "x", 10], 'the box "5 5 x 10" is not four numbers'),
        (None, "is not four numbers"),
    ],
)
def test_invalid_box_is_excluded_with_its_file_and_value(create_export, box, reason):
    manifest = build_manifest(create_export({"coco.json": format_coco([*BOXES, *[("b", "rust", box)] * 2])}))
    assert (get_boxes(manifest), len(manifest.skipped)) == (BOXES, 2)
    assert manifest.skipped[0]["reason"].startswith("coco.json, annotation 4: ")
    assert any(reason in message for message in manifest.messages)


def test_malformed_yolo_file_is_reported(create_export):
    manifest = build_manifest(create_export({"labels/a.txt": YOLO_A, "labels/b.txt": "\n1 0.5 0.5"}))
    assert 'labels/b.txt, line 2: the box "0.5 0.5" is not four numbers' in manifest.skipped[0]["reason"]


def test_missing_image_does_not_match_another_split(create_export):
    files = {"labels/train/a.txt": YOLO_A, "labels/val/a.txt": YOLO_B}
    manifest = build_manifest(create_export(files, ["images/train/a.png", "images/val/b.png"]))
    assert len(manifest.included_samples) == 2
    assert manifest.skipped[0]["reason"].startswith('labels/val/a.txt, line 1: "a" is not in')


def test_rounded_box_is_clipped(create_export):
    manifest = build_manifest(create_export({"coco.json": format_coco([("a", "rust", [-0.6, 50.2, 202, 50.9])])}))
    assert manifest.samples[0].box == (0, 50, 200, 50)


def test_boxes_are_scaled_to_a_resized_image_but_not_to_another_shape(create_export):
    boxes = [("a", "rust", [40, 20, 80, 60])]
    assert get_boxes(build_manifest(create_export({"coco.json": format_coco(boxes, (400, 200))}))) == BOXES[:1]
    with pytest.raises(InputError, match="an image of 100 × 200, but the upright image has 200 × 100"):
        build_manifest(create_export({"coco.json": format_coco(boxes, (100, 200))}))


def test_coco_images_with_one_id_are_rejected(create_export):
    with pytest.raises(InputError, match=r'"a\.png" and "b\.png" both have the id a'):
        build_manifest(create_export({"coco.json": format_coco().replace('"b"', '"a"')}))


def test_ambiguous_box_cell_is_rejected(create_export):
    with pytest.raises(InputError, match="two corners, or a corner and a size"):
        build_manifest(create_export({"boxes.csv": 'path,label,bbox\na.png,rust,"[1, 2, 30, 40]"'}))


def test_crop_is_taken_from_the_upright_image(create_export):
    root = create_export(EXPORTS["corners"])
    path, exif = root / "images/a.png", Image.Exif()
    upright = np.array(Image.open(path))
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    samples = load_dataset(root)[0].samples
    assert np.array_equal(decode_image(read_verified_bytes(samples[0])), upright[10:40, 20:60])
    assert len({sample.sample_id for sample in samples}) == 3
    with pytest.raises(ImageDecodeError, match="outside its image"):
        read_verified_bytes(replace(samples[0], box=(190, 0, 20, 20)))
    Image.fromarray(upright).save(path)
    with pytest.raises(ImageDecodeError, match="has changed"):
        read_verified_bytes(samples[0])


@pytest.fixture(scope="module")
def box_table(leaves, tmp_path_factory):
    """A table with three boxes in each of 8 leaves and of a smaller copy of the first."""
    directory = shutil.copytree(leaves / "rust", tmp_path_factory.mktemp("boxes") / "images")
    Image.open(directory / "rust-0.jpg").resize((200, 200)).save(directory / "smaller.jpg")
    boxes = "a,0,0,0.5,0.5", "b,0.5,0,1,0.5", "b,0.2,0.5,1,1"
    rows = [f"{path.name},{box}" for path in sorted(directory.iterdir()) for box in boxes]
    (directory / "boxes.csv").write_text("\n".join(["path,label,xmin,ymin,xmax,ymax", *rows]))
    return directory / "boxes.csv"


def test_boxes_of_one_image_and_its_duplicates_share_a_split(box_table, tmp_path):
    manifest = assign_splits(load_dataset(box_table)[0])
    groups = {(each.path.stem.replace("smaller", "rust-0"), each.group, each.split) for each in manifest.samples}
    assert (len(manifest.included_samples), len(groups), len({group for _, group, _ in groups})) == (27, 8, 8)
    write_samples(tmp_path / "split.csv", manifest.samples)
    assert read_samples(tmp_path / "split.csv") == load_dataset(tmp_path / "split.csv")[0].samples == manifest.samples


def test_audit_compares_images_and_counts_boxes(box_table):
    result = plantkeras.audit(box_table)
    assert result.summary.startswith("9 images with 27 boxes in 2 classes; 0 excluded, 1 set of duplicates")
    assert (result.classes, result.conflicts) == ({"a": 9, "b": 18}, [])


def test_prepared_records_hold_crops_and_image_fingerprints(box_table, tmp_path):
    original, original_fingerprints = load_dataset(box_table)
    manifest, fingerprints = load_dataset(plantkeras.prepare(box_table, out=tmp_path / "records"))
    assert [replace(sample, byte_range=None) for sample in manifest.samples] == original.samples
    assert fingerprints.near_duplicates == original_fingerprints.near_duplicates != []
    for sample, expected in zip(manifest.samples, original.samples, strict=True):
        crops = [decode_image(read_verified_bytes(each)).astype(int) for each in (sample, expected)]
        assert np.abs(crops[0] - crops[1]).mean() < 2
