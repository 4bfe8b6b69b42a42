import pytest

from plantkeras.utils.text import make_unique_suffixes


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/data/lab.csv", "/data/field.csv"], ["lab.csv", "field.csv"]),
        (["/a/x/train", "/b/x/train", "/b/y/train"], ["a/x/train", "b/x/train", "y/train"]),
        (["/train", "/a/train"], ["/train", "a/train"]),
        (["/a/train", "/a/train"], ["train", "train"]),
    ],
)
def test_make_unique_suffixes_returns_shortest_distinguishing_suffix(paths, expected):
    assert make_unique_suffixes(paths) == expected
