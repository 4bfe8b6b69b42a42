"""A row gets its own image or none, in survey tables and in training tables."""

import pytest

from plantkeras.errors import InputError
from plantkeras.sources import SourceOptions, build_manifest
from plantkeras.sources.tables.image_list import read_image_list
from plantkeras.sources.tables.path_resolver import ImagePathResolver


@pytest.fixture(params=["survey", "training"])
def match_rows(request, write_images):
    """A function that returns the relative path of each row's image, or None, for `files` and the table `lines`."""

    def read_table(files, lines, **options):
        root = write_images(files)
        header, *rows = lines
        if "label" not in header:
            lines = [f"{header},label", *(f"{row},rust" for row in rows)]
        (table := root / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        if request.param == "survey":
            images = read_image_list(table, SourceOptions(**options)).images
            return [None if each.problem else each.path.relative_to(root).as_posix() for each in images]
        samples = build_manifest(table, SourceOptions(**options)).included_samples
        paths = {each.origin: each.path.relative_to(root).as_posix() for each in samples}
        return [paths.get(f"table.csv, row {number}") for number in range(2, len(lines) + 1)]

    return read_table


@pytest.mark.parametrize("plots", [("plotA", "plotB"), ("A", "B"), ("Plot a", "plot_B"), ("\uff21", "b.")])
def test_missing_image_does_not_match_another_plot(match_rows, plots):
    files = ["plotA/leaf1.jpg", "plotA/leaf2.jpg", "plotB/leaf1.jpg"]
    lines = ["image,plot_id", *(f"leaf{leaf}.jpg,{plot}" for plot in plots for leaf in (1, 2))]
    assert match_rows(files, lines) == [*files, None]


def test_plot_without_a_directory_has_no_images(match_rows):
    files = ["plotA/leaf1.jpg", "plotA/leaf2.jpg"]
    lines = ["image,plot", *(f"leaf{leaf}.jpg,plot{plot}" for plot in "ABC" for leaf in (1, 2))]
    assert match_rows(files, lines) == [*files, *[None] * 4]


def test_file_beside_the_table_does_not_replace_a_plots_image(match_rows):
    lines = ["image,plot", "leaf1.jpg,plotA", "leaf1.jpg,plotB"]
    assert match_rows(["leaf1.jpg", "plotA/leaf1.jpg", "plotB/leaf2.jpg"], lines) == ["plotA/leaf1.jpg", None]


def test_nested_directories_match_their_columns(match_rows):
    cells = [(site, plot) for site in ("north", "south") for plot in range(1, 5)]
    files = [f"{site}/0{plot}/leaf.jpg" for site, plot in cells[:-1]]
    lines = ["image,site,plot,rep", *(f"leaf.jpg,{site},{plot},{1 + plot % 2}" for site, plot in cells)]
    assert match_rows(files, lines) == [*files, None]


@pytest.mark.parametrize("prefix", ["", "C:\\trial\\", "/old/trial/"])
@pytest.mark.parametrize("other_files", [[], ["plotB/leaf9.jpg"]])
def test_path_does_not_match_a_file_outside_its_directory(match_rows, prefix, other_files):
    lines = ["path", f"{prefix}plotA/leaf2.jpg", f"{prefix}plotB/leaf1.jpg"]
    assert match_rows(["plotA/leaf2.jpg", "leaf1.jpg", *other_files], lines) == ["plotA/leaf2.jpg", None]


def test_path_does_not_match_a_deeper_directory_of_the_same_name(match_rows):
    lines = ["path", "plotB/leaf1.jpg", "plotB/leaf2.jpg"]
    assert match_rows(["plotB/leaf1.jpg", "2025/plotB/leaf2.jpg"], lines) == ["plotB/leaf1.jpg", None]


def test_flattened_directories_match_only_distinct_names(match_rows):
    lines = ["path", "plotA/1.jpg", "plotB/2.jpg", "plotA/3.jpg", "plotB/3.jpg"]
    assert match_rows(["1.jpg", "2.jpg", "3.jpg"], lines) == ["1.jpg", "2.jpg", None, None]


def test_url_does_not_match_another_plot(match_rows):
    lines = ["image", "https://example.org/x/plotA/1.jpg", "https://example.org/x/plotB/2.jpg"]
    assert match_rows(["plotA/1.jpg", "plotA/2.jpg", "plotB/3.jpg"], lines) == ["plotA/1.jpg", None]


def test_missing_image_does_not_match_its_overlay_or_mask(match_rows):
    files = ["images/a.jpg", *(f"checked/{name}" for name in ("overlays/a.jpg", "overlays/b.jpg", "masks/c.png"))]
    assert match_rows(files, ["image", "a.jpg", "b.jpg", "c"]) == ["images/a.jpg", None, None]


def test_missing_image_does_not_match_another_rows_file_of_a_similar_name(match_rows):
    lines = ["image", "a.jpg", "a.png", "b1.jpg", "b(1).jpg"]
    assert match_rows(["a.jpg", "b1.jpg"], lines) == ["a.jpg", None, "b1.jpg", None]


def test_corrected_label_keeps_its_uniquely_named_image(match_rows):
    files = ["rust/a.jpg", "rust/b.jpg", "scab/c.jpg"]
    assert match_rows(files, ["image,label", "a.jpg,rust", "b.jpg,scab", "c.jpg,scab"]) == files


@pytest.mark.parametrize("heading", ["severity", "Visual score", "rater_2"])
def test_assessment_may_differ_from_the_directory_of_a_uniquely_named_image(match_rows, heading):
    files = ["mild/a.jpg", "mild/b.jpg", "severe/c.jpg"]
    assert match_rows(files, [f"image,{heading}", "a.jpg,mild", "b.jpg,severe", "c.jpg,severe"]) == files


def test_corrected_grade_keeps_its_uniquely_named_image(write_images):
    root = write_images(["1/a.jpg", "1/b.jpg", "2/c.jpg"])
    (root / "table.csv").write_text("image,label,Befall\na.jpg,rust,1\nb.jpg,rust,2\nc.jpg,scab,2")
    samples = build_manifest(root / "table.csv", SourceOptions(severity_column="Befall")).included_samples
    assert [sample.severity for sample in samples] == ["1", "2", "2"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("C:/trial/plot1/images/leaf.jpg", ["plot1/images"]),
        ("plot1/images/leaf", ["plot1/images"]),
        ("plot2/images/leaf", ["2025/plot2/images"]),
        ("images/leaf", ["2025/plot1/images", "2025/plot2/images", "plot1/images"]),
        ("plot3/images/leaf", []),
    ],
)
def test_path_matches_the_directories_that_fit_it_best(write_images, cell, expected):
    root = write_images(f"{plot}/images/leaf.jpg" for plot in ("plot1", "2025/plot1", "2025/plot2"))
    assert ImagePathResolver(root).resolve(cell) == [root / directory / "leaf.jpg" for directory in expected]


def test_recurring_name_does_not_match_another_class(match_rows):
    files = ["rust/1.jpg", "scab/1.jpg", "rust/2.jpg"]
    assert match_rows(files, ["image,label", "1.jpg,rust", "1.jpg,scab", "2.jpg,scab"]) == [*files[:2], None]


def test_split_table_does_not_match_another_split(write_images):
    root = write_images(["train/1.jpg", "train/2.jpg", "test/1.jpg"])
    (root / "test.csv").write_text("image,label\n1.jpg,rust\n2.jpg,scab")
    assert [sample.path for sample in build_manifest(root / "test.csv").included_samples] == [root / "test/1.jpg"]


@pytest.mark.parametrize("suffix", [".jpg", ""])
def test_row_numbers_do_not_select_images(match_rows, suffix):
    files, lines = ["101.jpg", "102.jpg", "103.jpg"], ["id,shot", *(f"{n},10{n}{suffix}" for n in (1, 2, 3))]
    assert match_rows([*files, "1.jpg"], lines) == files


def test_row_numbers_do_not_replace_missing_files(match_rows):
    with pytest.raises(InputError, match=r'names no image.*"101\.jpg".*--path-column'):
        match_rows(["1.jpg", "2.jpg"], ["id,leaf_photo", "1,101.jpg", "2,102.jpg"])


def test_downloads_are_matched_by_id(match_rows):
    lines = ["id,url", *(f"{n},https://example.org/{n}/medium.jpg" for n in (71, 72))]
    assert match_rows(["71.jpg", "72.jpg"], lines) == ["71.jpg", "72.jpg"]


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("leaf 1 (top)-10_15_30.jpg", "attachments/9f/leaf_1_top-10_15_30.jpg"),
        ("brûlure 1.jpg", "attachments/brulure_1.jpg"),
        ("leaf 10:15:30.jpg", "media/leaf 101530.jpg"),
        ("leaf 10:15:30.jpg", "media/leaf 10_15_30.jpg"),
        ("https://example.org/media/original?media_file=me%2Fattachments%2Fleaf_1.jpg", "images/leaf 1.jpg"),
        ("content://documents/document/primary%3AfieldBook%2Fphoto%2FP1_photo_1.jpg", "photo/P1_photo_1.jpg"),
    ],
)
def test_sanitized_name_is_matched(match_rows, cell, file):
    assert match_rows([file], ["photo", cell]) == [file]


def test_submission_directory_selects_among_equal_names(match_rows):
    files = [f"attachments/form/{uuid}/leaf_1.jpg" for uuid in ("0a-1b", "2c-3d")]
    lines = ["photo,_uuid", *(f"leaf 1.jpg,{uuid}" for uuid in ("0a-1b", "2c-3d", "4e-5f"))]
    assert match_rows(files, lines) == [*files, None]


def test_one_error_names_every_ambiguous_image_of_a_survey(write_images):
    root = write_images(f"{directory}/{name}.jpg" for directory in "xy" for name in "abc")
    (root / "table.csv").write_text("image,plot\na.jpg,1\nb.jpg,1\nx/c.jpg,2\nc.jpg,2")
    with pytest.raises(InputError, match=r'fit "a\.jpg", "b\.jpg", "c\.jpg"\. .*--photos'):
        read_image_list(root / "table.csv", SourceOptions())
