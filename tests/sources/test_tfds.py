import numpy as np
import pytest

from plantkeras.errors import InputError
from plantkeras.images.codec import decode_image
from plantkeras.sources import build_manifest


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))  # TFDS_DATA_DIR is read on import.
    return tfds


def test_read_tfds_keeps_label_names_and_splits(tfds, tmp_path):
    def make_examples(*labels):
        return [
            (i, {"image": np.full((8, 8, 3), label + 1, np.uint8), "label": label}) for i, label in enumerate(labels)
        ]

    features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=["scab/late", "healthy"])}
    tfds.dataset_builders.store_as_tfds_dataset(
        name="local_leaves",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": make_examples(0, 1), "validation": make_examples(1), "test": make_examples(-1)},
        data_dir=tmp_path,
        disable_shuffling=True,
    )
    samples = build_manifest("tfds:local_leaves").samples
    assert [(sample.label, sample.split, decode_image(sample.path.read_bytes()).max()) for sample in samples] == [
        ("scab/late", "train", 1),
        ("healthy", "train", 2),
        ("healthy", "val", 2),
    ]


def test_read_tfds_rejects_unknown_dataset(tfds):
    with pytest.raises(InputError, match='cannot load "no_such_leaves"'):
        build_manifest("tfds:no_such_leaves")


def test_beans_download_failure_names_the_dead_url(tfds, monkeypatch):
    def fail_download(name):
        raise OSError("HTTP 403")

    monkeypatch.setattr(tfds, "builder", fail_download)
    with pytest.raises(InputError, match=r"HTTP 403.*URL is reported dead"):
        build_manifest("tfds:beans")
