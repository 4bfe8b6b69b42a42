import csv
import io
from collections import Counter
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plantkeras.datasets.manifest import SPLITS, Sample, write_samples
from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest
from plantkeras.sources.tables.formats import rows as file_formats
from plantkeras.sources.tables.formats.rows import DITTO_MARKS, Row
from plantkeras.sources.tables.row_labels import read_value
from plantkeras.utils.text import make_spelling_key, normalize_text

NAMES = ["001.jpg", "leaf 2.JPG", "c.png"]
EXPECTED = list(zip(NAMES, ["rust", "scab", "rust"], strict=True))

reuse_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
cells = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=8)
label_lists = st.lists(
    (st.sampled_from(["=1+1", "007", "NA", "'a", "1.0", 'a,"b";c']) | cells).map(normalize_text).filter(bool),
    min_size=3,
    max_size=3,
    unique_by=make_spelling_key,
)


@pytest.fixture
def directory(write_images):
    return write_images(f"images/{name}" for name in NAMES)


@pytest.fixture
def read_csv(directory):
    def read_text(text, encoding="utf-8", **options):
        (directory / "labels.csv").write_bytes(text.encode(encoding))
        return build_manifest(directory / "labels.csv", SourceOptions(**options))

    return read_text


@pytest.fixture
def numbered_images(write_images):
    write_images(f"images/n{n}.jpg" for n in range(12))


def get_labels(manifest):
    return [(sample.path.name, sample.label) for sample in manifest.included_samples]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimages/001.jpg,rust\nimages/leaf 2.JPG,scab\nimages/c.png,rust",
        "sep=;\nTrial, 4;\n;\nFile Name;DISEASE\r\n001.jpg;rust\r\n;\r\nLEAF 2.jpg;scab\r\nc.png;rust\r\n",
        "Crop:,apple\nphoto,label\n001.jpg,rust\nleaf 2.JPG,scab\nphoto,label\nc.png,rust",
        "path\tclass\nC:\\me\\images\\001.jpg\trust\n.\\images\\leaf 2.JPG\tscab\nimages\\c.png\trust",
        "id|label\n1|rust\nleaf 2|scab\nc|rust",
        ",image_id,rust,scab\n0,001,1,0\n1,leaf 2,0.0,1.0\n2,c,1e0,0",
        "image,rust,scab\n001,x,n\nleaf 2,no,X\nc,TRUE,0\nTotal,2,1",
        "maladie;fichier\nrust;001.jpg\nscab;leaf 2.JPG\nrust;c.png",
        "001.jpg,rust\nleaf 2.JPG,scab\nc.png,rust",
        "001,rust\nleaf 2,scab\nc,rust",
        'image, notes, diagnosis\n001.jpg, "wet, torn", rust\nleaf 2.JPG, , scab\nc.png, , Rust ',
    ],
)
def test_table_layout_is_inferred(read_csv, text):
    assert get_labels(read_csv(text)) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["brûlure", "saine", "rouillée"]),
        ("cp1252", ["Blattdürre", "gesund", "Rost"]),
        ("cp1252", ["tizón", "sano", "roña"]),
        ("cp1251", ["ржавчина", "здоровый", "парша"]),
        ("gbk", ["苹果锈病", "健康叶片", "黑星病"]),
    ],
)
def test_legacy_encoding_is_detected(read_csv, encoding, labels):
    text = "path;label\n" + "".join(f"{name};{label}\n" for name, label in zip(NAMES, labels, strict=True))
    assert [sample.label for sample in read_csv(text, encoding).samples] == labels


@reuse_fixtures
@given(
    labels=label_lists.filter(
        lambda labels: all(read_value(Row(0, [label]), 0) not in ("", *DITTO_MARKS) for label in labels)
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], ["Trial"], ["Trial", "", ""], ["By", "the lab", ""]]),
    order=st.permutations(range(3)),
)
def test_samples_are_independent_of_csv_dialect(read_csv, labels, separator, encoding, ending, quoting, title, order):
    rows = [("Path", "LABEL", "split"), *zip(NAMES, labels, SPLITS, strict=True)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([title, *([row[column] for column in order] for row in rows), []])
    assert [(each.path.name, each.label, each.split) for each in read_csv(text.getvalue(), encoding).samples] == rows[
        1:
    ]


@reuse_fixtures
@given(st.lists(st.sampled_from([*',;"\n\0 /.', "path", "label", "split", "c.png", "001", "1", "é"])))
def test_arbitrary_text_gives_valid_samples_or_input_error(read_csv, pieces):
    try:
        manifest = read_csv("".join(pieces))
    except InputError as error:
        assert "labels.csv" in str(error)
    else:
        assert manifest.included_samples
        assert all(sample.path.is_file() and sample.label for sample in manifest.included_samples)


@reuse_fixtures
@given(labels=label_lists, group=st.text(), source=cells, reason=cells)
def test_run_split_round_trips_exactly(directory, labels, group, source, reason):
    samples = [
        Sample(path=directory / "images" / name, label=label, group=group, split=split, source=source)
        for name, label, split in zip(NAMES, labels, SPLITS, strict=True)
    ]
    samples.append(Sample(path=directory / "gone\udcff.jpg", label="", source=source, excluded=reason))
    write_samples(directory / "split.csv", [replace(sample, sha256="stale") for sample in samples])
    assert build_manifest(directory / "split.csv").samples == samples


def test_run_split_resolves_moved_images(directory, tmp_path):
    old = [Sample(path=tmp_path / "old/images" / name, label="=1+1") for name in NAMES]
    write_samples(tmp_path / "split.csv", [*old[:2], replace(old[2], excluded="duplicate")])
    manifest = build_manifest(tmp_path / "split.csv", SourceOptions(photos=directory))
    assert get_labels(manifest) == [(name, "=1+1") for name in NAMES[:2]]


def test_edited_run_split_accepts_split_synonyms(directory):
    write_samples(directory / "split.csv", [Sample(path=directory / "images/c.png", label="a", split="Validation")])
    assert build_manifest(directory / "split.csv").samples[0].split == "val"


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig")])
def test_resaved_run_split_keeps_its_labels(directory, separator, encoding):
    labels = ["rust", "scab", "rust scab"]
    samples = [Sample(path=directory / "images" / name, label=label) for name, label in zip(NAMES, labels, strict=True)]
    path = directory / "split.csv"
    write_samples(path, samples)
    path.write_text(path.read_text().replace(",", separator), encoding, newline="\r\n")
    assert build_manifest(path).classes == sorted(labels)


def test_invalid_rows_are_reported_by_number(read_csv):
    manifest = read_csv("Title\n\npath,label\n001.jpg,rust\ngone.jpg,rust\n\n,rust\nc.png,\nother/c.png,rust")
    reasons = [sample.excluded for sample in manifest.samples[1:]]
    starts = ['5: "gone.jpg" is not in', "7: it names no image", '8: "c.png" has no', '9: "other/c.png" is not']
    for reason, start in zip(reasons, starts, strict=True):
        assert reason.startswith(f"labels.csv, row {start}")
    assert "Left out 4 rows" in manifest.messages[0]


def test_invalid_one_hot_cell_excludes_only_its_row(read_csv, numbered_images):
    cells = ["?,1,0", "1,1,0", *["1,0,0", "0,1,0", "0,0,1"] * 2]
    manifest = read_csv("id,a,b,c" + "".join(f"\nn{n},{values}" for n, values in enumerate(cells)))
    assert manifest.classes == ["a", "b", "c"]
    assert [bool(sample.excluded) for sample in manifest.samples] == [True] * 2 + [False] * 6


def test_equal_file_names_resolve_by_label_directory(write_images, read_csv):
    write_images(["rust/9.jpg", "scab/9.jpg"])
    first, second = read_csv("path,label\n9.jpg,scab\n9.jpg,mildew").samples
    assert first.path.parent.name == "scab"
    assert "could be any of" in second.excluded


def test_column_options_override_inference(read_csv):
    text = "a,b,Leaf Kind,tree,set\n001.jpg,c.png,1,t1,Validation\nleaf 2.JPG,001.jpg,2,t2,"
    samples = read_csv(text, path_column="b", label_column="leaf_kind", group_column="tree").samples
    assert [(each.path.name, each.label, each.group, each.split) for each in samples] == [
        ("c.png", "1", "t1", "val"),
        ("001.jpg", "2", "t2", ""),
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("path,species,stage\nc.png,apple,late", {}, 'could be in "species", "stage"'),
        ("path,class,disease,notes\nc.png,a,b,c", {}, r'could be in "class", "disease"\.'),
        ("path,label\nc.png,a", {"label_column": "lable"}, 'Did you mean "label"'),
        ("path,label\nc.png,a", {"photos": "nowhere"}, "not a directory"),
        ("path,label\nx.png,a", {}, "--photos"),
        ("a,b,label\nc.png,001.jpg,x", {}, "--path-column"),
        ("path,disease,notes\nc.png,,wet", {}, "row 2.*no clear label"),
        ("path,a,b\nc.png,1,1", {}, "none or several"),
        ("path,label,split\nc.png,a,tset", {}, 'row 2: "tset" is not a split'),
        ("path,label\n001.jpg,a\nc.png,rust, late", {}, "row 3 has more cells"),
        ('path,label\n001.jpg,"a\nc.png,b', {}, "line 2.*quotation"),
        ("path,label\n", {}, "no rows"),
    ],
)
def test_invalid_table_error_names_the_cause(read_csv, text, options, message):
    with pytest.raises(InputError, match=message):
        read_csv(text, **options)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS", "MAX_TABLE_BYTES"])
def test_table_over_size_limit_is_rejected(read_csv, monkeypatch, limit):
    monkeypatch.setattr(file_formats, limit, 3)
    with pytest.raises(InputError, match="limit"):
        read_csv("path,label\n" + "c.png,a\n" * 5)


def test_workbook_reads_the_selected_sheet(directory):
    path, workbook = directory / "labels.xlsx", openpyxl.Workbook()
    workbook.active.append(["About", "this trial"])
    sheet = workbook.create_sheet("June")
    for row in ["Trial 4"], [], ["Photo", "Class", "Plant ID"], [1, 2.0, "p1"], ["leaf 2", "2"], ["c", 0, 7]:
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("C4:C5")
    workbook.save(path)
    assert [(sample.label, sample.group) for sample in build_manifest(path).samples] == [
        ("2", "p1"),
        ("2", "p1"),
        ("0", "7"),
    ]

    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(InputError, match=r'"June", "June Copy".*--sheet'):
        build_manifest(path)
    assert len(build_manifest(path, SourceOptions(sheet="june")).included_samples) == 3
    with pytest.raises(InputError, match='Did you mean "June"'):
        build_manifest(path, SourceOptions(sheet="Juen"))


def test_table_is_decoded_once_with_a_table_option(read_csv, monkeypatch):
    decode_text, paths = file_formats.decode_text, []
    monkeypatch.setattr(file_formats, "decode_text", lambda path: paths.append(path) or decode_text(path))
    assert read_csv("path,kind\nc.png,rust", label_column="kind").classes == ["rust"]
    assert [path.name for path in paths] == ["labels.csv"]


def test_real_tables_have_expected_counts(real_data):
    orchard = build_manifest(real_data / "orchard/train.csv")
    assert (len(orchard.included_samples), orchard.classes) == (101, ["healthy", "multiple_diseases", "rust", "scab"])
    apple = build_manifest(real_data / "apple.csv", segmented=True).included_samples
    assert Counter(sample.split for sample in apple) == {"train": 2233, "val": 312, "test": 625}
    assert all(sample.mask_path for sample in apple)


def test_group_ids_are_case_insensitive(read_csv):
    samples = read_csv("path,label,group\n001.jpg,rust,Tree 7\nc.png,rust,tree 7\n").samples
    assert [sample.group for sample in samples] == ["Tree 7", "Tree 7"]


@pytest.mark.parametrize(
    ("usual", "variant"),
    [
        ("leaf spot", "leaf\N{NO-BREAK SPACE}spot"),
        ("leaf spot", "leaf  spot."),
        ("scab", "\N{FULLWIDTH LATIN SMALL LETTER S}cab"),
        ("scab", "scab\0"),
        ("7", "007"),
    ],
)
def test_spellings_of_a_label_or_group_are_merged(read_rows, usual, variant):
    samples = read_rows("label,group", [f"{name},{name}" for name in (usual, usual, variant)]).samples
    assert {(sample.label, sample.group) for sample in samples} == {(usual, usual)}


def test_ambiguous_id_columns_are_rejected(write_images, read_csv):
    write_images(["images/2.jpg"])
    with pytest.raises(InputError, match='"ID", "Photo no" all name images'):
        read_csv("ID,Photo no,label\n1,2,rust\n2,1,scab\n")


def make_table(header, cells):
    """Return `header` and twelve rows in two alternating classes, each followed by `cells(index)`."""
    return header + "".join(f"\nn{n}.jpg,{'ab'[n % 2]},{cells(n)}" for n in range(12))


@pytest.mark.parametrize("heading", ["Plant", "Tree no.", "LEAF", "Plot"])
def test_plant_id_column_is_the_group(read_csv, numbered_images, heading):
    manifest = read_csv(make_table(f"photo,disease,{heading}", lambda n: f"P{n // 3}"))
    assert {sample.group for sample in manifest.samples} == {"P0", "P1", "P2", "P3"}
    assert f'groups from "{heading}"' in manifest.messages[0]


@pytest.mark.parametrize("values", [["apple", "corn", "grape"], ["1", "2", "2"]])
def test_unused_group_candidate_is_reported(read_csv, numbered_images, values):
    manifest = read_csv(make_table("photo,disease,Plant", lambda n: values[n % 3]))
    assert not any(sample.group for sample in manifest.samples)
    assert "--group-column" in manifest.messages[1]


def test_id_column_takes_precedence_over_treatment_group(read_csv, numbered_images):
    manifest = read_csv(make_table("photo,disease,Group,Plant ID", lambda n: f"{n // 6},{n}"))
    assert 'groups from "Plant ID"' in manifest.messages[0]


def test_placeholder_and_decimal_labels_are_normalized(read_csv, numbered_images):
    labels = ["NA", "N/A", "#N/A", "?", "1.0", "1", "1.1", "1.10", "Na"]
    manifest = read_csv("path,label" + "".join(f"\nn{n}.jpg,{label}" for n, label in enumerate(labels)))
    assert manifest.classes == ["1", "1.1", "1.10", "Na"]


def test_one_hot_columns_beside_text_labels_require_label_column(read_csv, numbered_images):
    text = make_table("photo,Symptom,Sprayed,Control", lambda n: "yes,no" if n < 6 else "no,yes")
    with pytest.raises(InputError, match='in "Symptom", or one-hot in "Sprayed", "Control"'):
        read_csv(text)
    assert read_csv(text, label_column="sprayed,control").classes == ["Control", "Sprayed"]


def test_converted_image_resolves_only_if_unique(write_images, read_csv):
    write_images(["images/9.jpg", "images/9.png"])
    assert (
        get_labels(read_csv("path,label\n001.HEIC,rust\nleaf 2.jpeg,scab\nc.jpg,rust\n9.heic,a\n1.jpg,a")) == EXPECTED
    )


def test_unlisted_images_are_counted(directory, read_csv):
    assert "2 images that no row" in read_csv("path,label\n001.jpg,rust").messages[-1]
    assert "2 images that no row" in build_manifest(directory).messages[-1]
    (directory / "more.csv").write_text("path,label\nleaf 2,scab\nc,rust")
    assert build_manifest([directory / "labels.csv", directory / "more.csv"]).messages == []
