import pytest

from plantkeras.datasets.manifest import Manifest
from plantkeras.splitting.small_sources import find_cross_validated_sources, find_small_sources
from plantkeras.splitting.stratified import assign_splits
from tests.splitting.test_stratified import count_by_split, make_samples


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [((100,), ""), ((100, 50), "b"), ((100, 51), ""), ((100, 20, 20, 20), "bcd"), ((100, 40, 40, 40), "")],
)
def test_small_sources_are_minority(sizes, expected):
    samples = [
        each for name, size in zip("abcd", sizes, strict=False) for each in make_samples({"x": size}, source=name)
    ]
    assert find_small_sources(samples) == set(expected)


def test_source_with_own_test_split_or_many_images_is_not_cross_validated_whole():
    samples = make_samples({"x": 2000}) + make_samples({"x": 500}, source="many") + make_samples({"x": 9}, source="few")
    samples += make_samples({"x": 9}, source="presplit", split="test")
    assert find_small_sources(samples) == {"many", "few", "presplit"}
    assert find_cross_validated_sources(samples) == {"few"}


def test_train_source_is_not_split_and_leaves_other_splits_unchanged():
    lab = make_samples({"a": 100, "b": 100})
    result = assign_splits(Manifest(lab + make_samples({"a": 9, "new": 2}, source="field")), train_sources={"field"})
    assert count_by_split(result, source="field") == [11, 0, 0]
    assert result.samples[:200] == assign_splits(Manifest(lab)).samples
