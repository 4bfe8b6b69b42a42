"""Label files: their formats, their splits, their class-name maps and the ones that are not read."""

import json

import pytest

from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest

EXPECTED = {"a.jpg": "rust", "leaf (2).jpg": "leaf spot", "c.jpg": "rust"}
UPLOADS = {
    "/data/upload/3/0a1b2c3d-a.jpg": "rust",
    "/data/upload/3/deadbeef-leaf_2.jpg": "leaf spot",
    "/data/upload/c_Xy12AbC.jpg": "rust",
}
URLS = {
    "/data/local-files/?d=trial/images/a.jpg": "rust",
    "https://example.org/bucket/leaf%20%282%29.jpg?signature=1": "leaf spot",
    "s3://bucket/c.jpg": "rust",
}


def format_lines(template, labels=EXPECTED):
    return "".join(template.format(name, label) + "\n" for name, label in labels.items())


def create_label_studio_tasks(labels):
    def create_annotation(label, **fields):
        return {"result": [{"from_name": "kind", "type": "choices", "value": {"choices": [label]}}], **fields}

    return [
        {"data": {"image": name}, "annotations": [create_annotation(label), create_annotation("x", was_cancelled=True)]}
        for name, label in labels.items()
    ]


VIA = {
    f"{name}99": {"filename": name, "regions": [], "file_attributes": {"kind": {label: True}}}
    for name, label in EXPECTED.items()
}
LABEL_FILES = {
    "metadata.jsonl": format_lines('{{"file_name": "images/{}", "label": "{}"}}'),
    "metadata.csv": "file_name,label\n" + format_lines("images/{},{}"),
    "list.txt": format_lines("images/{} {}"),
    "header.txt": "path label\n" + format_lines('"{}"   {}'),
    "tabs.txt": format_lines("{}\t{}"),
    "mapping.json": json.dumps(EXPECTED),
    "studio.csv": "annotation_id,annotator,kind,created_at,id,image,lead_time\n"
    + format_lines("1,me@example.org,{1},2026-01-02,7,{0},1.5", UPLOADS),
    "studio.json": json.dumps(create_label_studio_tasks(UPLOADS)),
    "studio-urls.json": json.dumps(create_label_studio_tasks(URLS)),
    "studio-min.json": json.dumps([{"image": name, "choice": label, "annotator": 1} for name, label in URLS.items()]),
    "annotations.xml": "<annotations>{}</annotations>".format(
        format_lines('<image name="{}" subset="default"><tag label="{}"/></image>')
    ),
    "via.csv": "#filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes\n"
    + format_lines('{},99,"{{""kind"":""{}""}}",0,0,"{{}}","{{}}"'),
    "via.json": json.dumps(VIA),
    "via-project.json": json.dumps({"_via_settings": {}, "_via_img_metadata": VIA}),
}


@pytest.fixture
def create_dataset(write_images):
    def create(images, files):
        root = write_images(images)
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root

    return create


def get_fields(source, field, **options):
    return {
        sample.path.name: getattr(sample, field)
        for sample in build_manifest(source, SourceOptions(**options)).included_samples
    }


@pytest.mark.parametrize("name", LABEL_FILES)
def test_label_file_is_read_directly_and_through_its_directory(create_dataset, name):
    root = create_dataset([f"images/{image}" for image in EXPECTED], {name: LABEL_FILES[name]})
    assert get_fields(root / name, "label") == get_fields(root, "label") == EXPECTED


def test_label_studio_reads_image_level_controls_and_ignores_relations(create_dataset):
    tasks = create_label_studio_tasks(EXPECTED)
    for index, task in enumerate(tasks):
        task["annotations"][0]["result"] += [
            {"from_id": "a", "to_id": "b", "type": "relation", "direction": "right"},
            {"from_name": "part", "type": "choices", "value": {"x": 1, "y": 2, "choices": ["stem"]}},
            {"from_name": "score", "type": "rating", "value": {"rating": index + 1}},
            {"from_name": "plant_id", "type": "textarea", "value": {"text": [f"P{index // 2}"]}},
        ]
    root = create_dataset(EXPECTED, {"studio.json": json.dumps(tasks)})
    samples = build_manifest(root, SourceOptions(severity_column="score")).samples
    assert {sample.path.name: sample.label for sample in samples} == EXPECTED
    assert [(sample.severity, sample.group) for sample in samples] == [("1", "P0"), ("2", "P0"), ("3", "P1")]


@pytest.mark.parametrize(
    "tag",
    [
        '<tag label="{}">',
        '<tag label="leaf"><attribute name="disease">{}</attribute>',
        '<tag label="leaf"><attribute name="label">{}</attribute>',
        '<tag label="{}"><attribute name="label">blurred</attribute>',
    ],
)
def test_cvat_tag_attributes_are_columns(create_dataset, tag):
    images = (
        f'<image name="{name}">{tag.format(label)}<attribute name="severity">{grade}</attribute>'
        f'<attribute name="plant_id">{plant}</attribute></tag></image>'
        for (name, label), grade, plant in zip(EXPECTED.items(), ["1", "2", "__undefined__"], "778", strict=True)
    )
    root = create_dataset(EXPECTED, {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"})
    assert get_fields(root, "label") == EXPECTED
    samples = build_manifest(root, SourceOptions(severity_column="severity")).samples
    assert [(sample.severity, sample.group) for sample in samples] == [("1", "7"), ("2", "7"), ("", "8")]


def test_list_without_suffixes_is_read_beside_an_unrelated_table(create_dataset):
    expected = {f"n{index}.jpg": "ab"[index % 2] for index in range(6)}
    files = {"labels.txt": format_lines("{} {}", expected).replace(".jpg", ""), "weather.csv": "day,rain\n1,20"}
    assert get_fields(create_dataset(expected, files), "label") == expected


def test_labelme_flags_are_labels(create_dataset):
    files = {
        name.replace(".jpg", ".json"): json.dumps(
            {"flags": {"__ignore__": False, "scab": False, label: True}, "shapes": [], "imagePath": name}
        )
        for name, label in EXPECTED.items()
    }
    assert get_fields(create_dataset(EXPECTED, files), "label") == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ml.json", '[{"image": "a.jpg", "annotations": [{"coordinates": {}}]}]', "Create ML"),
        ("cvat.xml", '<annotations><image name="a.jpg"><box label="x"/></image></annotations>', "CVAT shapes"),
        ("a.json", '{"flags": {}, "shapes": [{"label": "x"}], "imagePath": "a.jpg"}', "LabelMe shapes"),
        ("boxes.csv", 'image,label\na.jpg,"[{""x"": 1, ""rectanglelabels"": [""x""]}]"', "boxes"),
        ("other.json", '{"rust": ["a.jpg"], "scab": ["b.jpg"]}', "unknown layout"),
        ("labels.xls", "binary", "saved as CSV"),
        ("imagelabels.mat", "binary", "saved as CSV"),
    ],
)
def test_unsupported_format_is_rejected_without_class_directories(create_dataset, write_images, name, text, message):
    root = create_dataset(["images/a.jpg", "images/b.jpg"], {name: text})
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        build_manifest(root)
    (root / "images").rename(root / "rust")
    write_images(["scab/c.jpg"])
    manifest = build_manifest(root)
    assert manifest.classes == ["rust", "scab"]
    assert f'Not read in {root}: "{name}"' in manifest.messages[-1]


def test_unrelated_files_are_not_label_files(create_dataset):
    files = {"README.txt": "Our trial.\nSee a.jpg here.\nThanks", "a.jpg.json": '{"title": "a.jpg", "url": "x/a.jpg"}'}
    assert build_manifest(create_dataset(["a.jpg"], files)).classes == ["data"]


@pytest.mark.parametrize(
    "template", ["{}_labels.csv", "labels/{}_subset0.csv", "labels_{}.csv", "{}.txt", "{}2017.csv", "{}/labels.csv"]
)
def test_file_names_give_splits(create_dataset, template):
    expected = {"1.jpg": "train", "2.jpg": "val", "3.jpg": "test"}
    files = {template.format(split): f"{name},rust" for name, split in expected.items()}
    root = create_dataset([f"images/{name}" for name in expected], files)
    assert get_fields([root / name for name in files], "split", photos=root) == expected
    assert get_fields(root, "split") == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train.csv", "starch_test.csv"], ["", ""]),
        (["iodine.csv", "starch_test.csv"], ["", ""]),
        (["train.csv", "latest.csv"], ["", ""]),
        (["lab_train.csv", "field_test.csv"], ["train", "test"]),
        (["labels.csv", "test.csv"], ["", "test"]),
        (["labels.csv", "test-reviewed.csv"], ["", "test"]),
    ],
)
def test_split_words_count_only_in_context(create_dataset, names, expected):
    root = create_dataset(["0.jpg", "1.jpg"], {name: f"{index}.jpg,rust" for index, name in enumerate(names)})
    assert [sample.split for sample in build_manifest([root / name for name in names]).samples] == expected


def test_several_folds_are_rejected(create_dataset):
    files = {f"{split}_subset{fold}.csv": "1.jpg,rust" for split in ("train", "test") for fold in range(2)}
    root = create_dataset(["images/1.jpg"], files)
    for source in root, [root / name for name in files]:
        with pytest.raises(InputError, match="2 different folds"):
            build_manifest(source)


def test_image_directories_give_table_splits(create_dataset):
    root = create_dataset(["TRAIN/1.jpg", "TEST/2.jpg"], {"labels.csv": "1.jpg,rust\n2.jpg,rust"})
    assert get_fields(root / "labels.csv", "split") == {"1.jpg": "train", "2.jpg": "test"}


def test_split_tables_resolve_equal_file_names(create_dataset):
    files = {"train_labels.csv": "1.jpg,rust", "test_labels.csv": "1.jpg,rust"}
    samples = build_manifest(create_dataset(["TRAIN/1.jpg", "TEST/1.jpg"], files)).samples
    assert [(sample.path.parent.name, sample.split) for sample in samples] == [("TRAIN", "train"), ("TEST", "test")]


def test_path_lists_give_the_splits_of_class_directories(create_dataset):
    files = {"meta/train.txt": "rust/leaf 1.jpg\nscab/2.jpg", "meta/test.txt": "rust/3"}
    root = create_dataset(["rust/leaf 1.jpg", "scab/2.jpg", "rust/3.jpg"], files)
    assert get_fields(root, "split") == {"leaf 1.jpg": "train", "2.jpg": "train", "3.jpg": "test"}


def test_metadata_is_read_in_each_split(create_dataset):
    files = {
        f"{split}/metadata.jsonl": json.dumps({"file_name": "1.jpg", "label": label})
        for split, label in (("train", "rust"), ("validation", "scab"))
    }
    samples = build_manifest(create_dataset(["train/1.jpg", "validation/1.jpg"], files)).samples
    assert [(sample.label, sample.split) for sample in samples] == [("rust", "train"), ("scab", "val")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("label_num_to_disease_map.json", '{"0": "leaf rust", "1": "scab"}'),
        ("class_to_idx.json", '{"scab": 1, "leaf rust": 0}'),
        ("classes.json", '["leaf rust", "scab"]'),
        ("classes.txt", "leaf rust\nscab\n"),
        ("labels.txt", "1 scab\n0 leaf rust\n"),
        ("classes.csv", 'Classes;\n"name";"id";\n"leaf rust";"0";\n"scab";"1";'),
        ("data.yaml", "names:\n  0: leaf rust\n  1: scab"),
    ],
)
def test_class_name_map_names_numeric_labels(create_dataset, name, text):
    root = create_dataset(["a.jpg", "b.jpg"], {"list.txt": "a.jpg 0\nb.jpg 1", name: text})
    for source in root, root / "list.txt":
        assert get_fields(source, "label") == {"a.jpg": "leaf rust", "b.jpg": "scab"}
        assert any(name in message for message in build_manifest(source).messages)


def test_options_refer_to_mapped_labels_by_id_or_name(create_dataset):
    files = {"train.csv": "path,label,grade\na,0,1\nb,1,0\nc,2,0", "classes.txt": "rust\nscab\nrot"}
    root = create_dataset(["a.jpg", "b.jpg", "c.jpg"], files)

    def get_labels(**options):
        return list(get_fields(root, "label", **options).values())

    assert get_labels(rename={"0": "x", "scab": "y"}, drop=["2"]) == ["x", "y"]
    assert get_labels(rename={"1": "0"}) == ["rust", "rust", "rot"]
    assert get_labels(keep_class_ids=True) == ["0", "1", "2"]
    assert get_labels(label_column="grade") == ["1", "0", "0"]


@pytest.mark.parametrize("text", ["1 rust\n2 scab", "rust\nscab\nrot\nmold", "1\n3"])
def test_map_that_does_not_match_is_named_and_not_applied(create_dataset, text):
    manifest = build_manifest(
        create_dataset(["a.jpg", "b.jpg"], {"train.csv": "a.jpg,1\nb.jpg,3", "classes.txt": text})
    )
    assert manifest.classes == ["1", "3"]
    assert '"classes.txt"' in manifest.messages[-1]


def test_no_match_error_shows_the_path_and_omits_given_options(create_dataset):
    path = "/data/upload/1/0a1b2c3d-missing.jpg"
    root = create_dataset(["a.jpg"], {"export.csv": f"v,w,x,y,label,image\n5,6,7,8,rust,{path}"})
    with pytest.raises(InputError, match=path) as error:
        build_manifest(root / "export.csv", SourceOptions(photos=root, path_column="image"))
    assert "--" not in str(error.value)


@pytest.mark.parametrize("name", ["disease_notes.txt", "labeling_notes.txt"])
def test_prose_is_not_a_class_name_map(create_dataset, name):
    root = create_dataset(["1/a.jpg", "2/b.jpg"], {name: "Photographed in June\nScored by Anna"})
    assert build_manifest(root).classes == ["1", "2"]


def test_yolo_site_directories_are_not_classes(create_dataset):
    labels = {f"{site}/labels/a.txt": "0 0.5 0.5 0.9 0.9" for site in ("north", "south")}
    manifest = build_manifest(create_dataset(["north/images/a.jpg", "south/images/a.jpg"], labels))
    assert [(sample.path.parts[-3], sample.label) for sample in manifest.samples] == [("north", "0"), ("south", "0")]
