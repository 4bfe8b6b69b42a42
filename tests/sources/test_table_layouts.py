"""Headers above rows without an image, and the long and wide exports of field data apps."""

import pytest

from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest
from plantkeras.sources.tables.image_list import read_image_list

FIELD_BOOK_HEADER = "plot_id,treatment,trait,value,timestamp,person,location,number"


@pytest.fixture
def write_table(write_images):
    def write_lines(lines):
        path = write_images(f"photo/{name}.jpg" for name in "abcd") / "table.csv"
        path.write_text("\n".join(lines))
        return path

    return write_lines


@pytest.fixture
def read_survey(write_table):
    """A function that returns the cells of each row by heading, with the stem of its image or None in `stem`."""

    def read_lines(lines, **options):
        table, images = read_image_list(write_table(lines), SourceOptions(**options))
        return [
            {name: row.get_cell(column) for column, name in enumerate(table.header)}
            | {"stem": None if image.problem else image.path.stem}
            for row, image in zip(table.rows, images, strict=True)
        ]

    return read_lines


def select_cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def create_observations(*observations):
    """Return Field Book's database export of `observations`, each "PLOT TRAIT VALUE DAY"."""
    cells = enumerate(map(str.split, observations))
    rows = (f"{p},control,{trait},{value},2026-06-0{day} 09:{i:02}:00,Ann,,1" for i, (p, trait, value, day) in cells)
    return [FIELD_BOOK_HEADER, *rows]


@pytest.mark.parametrize("titles", [[], ["Trial 4,,"], ["Site:,north,2026"], ["Trial,by,Ann", ",,"]])
@pytest.mark.parametrize("heading", ["path", "leaf_photo", "cliché"])
@pytest.mark.parametrize("placeholder", ["NA", "", "-", "no photo", "eaten"])
def test_rows_without_an_image_are_not_the_header(read_survey, titles, heading, placeholder):
    lines = [f"{heading},plot,treatment", f"{placeholder},P5,mulch", f"{placeholder},P6,sprayed", "a.jpg,P1,control"]
    rows = read_survey([*titles, *lines, "b.jpg,P2,sprayed"])
    expected = [(placeholder, "P5", None), (placeholder, "P6", None), ("a.jpg", "P1", "a"), ("b.jpg", "P2", "b")]
    assert select_cells(rows, heading, "plot", "stem") == expected


@pytest.mark.parametrize(
    ("lines", "stems"),
    [
        (["NA,P5,control", "a.jpg,P1,control"], [None, "a"]),
        (["eaten,P5", "a.jpg,P1"], [None, "a"]),
        (["cliché", "NA", "eaten", "a.jpg"], [None, None, "a"]),
        (["NA", "a.jpg"], [None, "a"]),
        (["Trial 4", "leaf_photo", "a.jpg"], ["a"]),
        (["a", "b"], ["a", "b"]),
        (["cliché,plot", "eaten,P5", "a,P1"], [None, "a"]),
        (["cliché,plot", *(f"NA,P{index}" for index in range(250)), "a.jpg,P1"], [None] * 250 + ["a"]),
    ],
)
def test_every_data_row_is_kept(read_survey, lines, stems):
    assert [row["stem"] for row in read_survey(lines)] == stems


def test_headings_may_end_with_a_colon(read_survey):
    assert read_survey(["Datei:,Befall:", "a.jpg,Rost"]) == [{"Datei:": "a.jpg", "Befall:": "Rost", "stem": "a"}]


def test_named_heading_may_be_a_value_of_its_column(write_table):
    path = write_table(["leaf,rust", "a.jpg,rust", "b.jpg,healthy"])
    samples = build_manifest(path, SourceOptions(label_column="rust")).samples
    assert [each.label for each in samples] == ["rust", "healthy"]


def test_long_table_is_joined_by_a_plot_column_after_the_timestamp(read_survey):
    observations = "photo,a.jpg,P1,Ann", "photo,b.jpg,P2,Ann", "score,7,P2,Bo", "score,1,P1,Bo"
    rows = ("1,{},{},2026-06-01,{},{}".format(*each.split(",")) for each in observations)
    survey = read_survey(["block,trait,value,timestamp,plot,person", *rows])
    assert select_cells(survey, "plot", "stem", "score") == [("P1", "a", "1"), ("P2", "b", "7")]


def test_long_table_gives_each_image_the_traits_of_its_plot(read_survey):
    lines = create_observations(
        "P1 height 81 1",
        "P1 photo a.jpg 2",
        "P1 photo b.jpg 2",
        "P2 height 70 1",
        "P3 photo c.jpg 1",
        "p3 lodging no 1",
    )
    assert select_cells(read_survey(lines), "plot_id", "stem", "height", "lodging") == [
        ("P1", "a", "81", ""),
        ("P1", "b", "81", ""),
        ("P2", None, "70", ""),
        ("P3", "c", "", "no"),
    ]


def test_long_table_keeps_visits_and_repeated_values_apart(read_survey):
    visits = "P1 score 1 1", "P1 photo a.jpg 1", "P1 score 3 2", "P1 score 5 3", "P1 photo b.jpg 3"
    repeats = "P2 score 2 1", "P2 score 4 1", "P2 photo c.jpg 1"
    assert select_cells(read_survey(create_observations(*visits, *repeats)), "stem", "score", "score 1", "score 2") == [
        ("a", "1", "", ""),
        (None, "3", "", ""),
        ("b", "5", "", ""),
        ("c", "", "2", "4"),
    ]


def test_long_table_asks_which_image_trait_to_read(read_survey):
    lines = create_observations("P1 leaf a.jpg 1", "P1 canopy b.jpg 1")
    with pytest.raises(InputError, match=r'"leaf", "canopy" all name images\. Use --path-column'):
        read_survey(lines)
    assert select_cells(read_survey(lines, path_column="leaf"), "stem", "canopy") == [("a", "b.jpg")]
    assert select_cells(read_survey(lines, path_column="value"), "stem", "trait") == [("a", "leaf"), ("b", "canopy")]


@pytest.mark.parametrize(
    "lines",
    [
        create_observations(
            *("P1 disease rust 1", "P1 score 3 1", "P1 photo a.jpg 1"),
            *("P2 disease scab 1", "P2 score 1 1", "P2 photo b.jpg 1"),
        ),
        ["image,trait,value", "a.jpg,disease,rust", "a.jpg,score,3", "b.jpg,score,1", "b.jpg,disease,scab"],
    ],
)
def test_long_table_gives_labels_and_grades(write_table, lines):
    samples = build_manifest(write_table(lines), SourceOptions(severity_column="score")).samples
    assert [(each.path.stem, each.label, each.severity) for each in samples] == [("a", "rust", "3"), ("b", "scab", "1")]


def test_wide_table_gives_a_row_for_each_image(read_survey):
    lines = ["plot,photo,photo_URL,photo_2", "P1,a.jpg,https://example.org/a.jpg,b.jpg", "P2,NA,,", "P3,,,gone.jpg"]
    assert select_cells(read_survey([*lines, "P4,,,c.jpg"]), "plot", "image_column", "stem") == [
        ("P1", "photo", "a"),
        ("P1", "photo_2", "b"),
        ("P2", "photo", None),
        ("P3", "photo_2", None),
        ("P4", "photo_2", "c"),
    ]


def test_wide_table_asks_which_unrelated_columns_to_read(read_survey):
    lines = ["plot,upper,lower", "P1,a.jpg,b.jpg"]
    with pytest.raises(InputError, match='--path-column "upper,lower" for all'):
        read_survey(lines)
    assert select_cells(read_survey(lines, path_column="upper,lower"), "stem") == [("a",), ("b",)]
    assert select_cells(read_survey(lines, path_column="lower"), "stem", "upper") == [("b", "a.jpg")]


@pytest.mark.parametrize("header", [[], ["V1,V2,V3"]])
def test_columns_without_headings_are_not_a_series_of_images(read_survey, header):
    lines = [*header, "a.jpg,b.jpg,rust", "c.jpg,d.jpg,scab"]
    with pytest.raises(InputError, match="all name images"):
        read_survey(lines)


def test_images_of_one_wide_row_share_a_label_and_a_group(write_table):
    a, b, c, d = build_manifest(write_table(["symptom,leaf1,leaf2", "rust,a.jpg,b.jpg", "scab,c.jpg,d.jpg"])).samples
    assert [each.label for each in (a, b, c, d)] == ["rust", "rust", "scab", "scab"]
    assert "" != a.group == b.group != c.group == d.group
