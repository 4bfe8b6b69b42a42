import shutil

import pytest
import tensorflow as tf

from plantkeras.errors import InputError
from plantkeras.sources import load_dataset
from plantkeras.training.input_pipeline import records as records_module
from plantkeras.training.input_pipeline.records import FEATURES, ensure_records, read_records


@pytest.fixture(scope="module")
def samples(leaves):
    return load_dataset(leaves)[0].included_samples


def get_modification_times(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("*.tfrecord")}


def test_shards_are_standard_tfrecords(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(records_module, "IMAGES_PER_SHARD", 10)
    ensure_records(samples, tmp_path)
    shards = sorted(map(str, tmp_path.glob("*.tfrecord")))
    examples = [tf.io.parse_single_example(record, FEATURES) for record in tf.data.TFRecordDataset(shards)]
    assert len(shards) == 4
    assert {example["key"].numpy().decode(): example["image"].numpy() for example in examples} == {
        sample.sample_id: sample.path.read_bytes() for sample in samples
    }


def test_read_records_follows_requested_order(samples, tmp_path):
    records, requested = ensure_records(samples, tmp_path), [samples[7], samples[0], samples[7], samples[-1]]
    images = read_records(records[sample.sample_id] for sample in requested).as_numpy_iterator()
    assert list(images) == [sample.path.read_bytes() for sample in requested]


def test_new_samples_add_shard_without_rewriting(samples, tmp_path):
    ensure_records(samples[:-3], tmp_path)
    before = get_modification_times(tmp_path)
    assert len(ensure_records(samples[::-1], tmp_path)) == len(samples)
    after = get_modification_times(tmp_path)
    assert before.items() < after.items()
    assert sum(1 for _ in tf.data.TFRecordDataset([str(tmp_path / name) for name in after])) == len(samples)


@pytest.mark.parametrize("pattern", ["*.tfrecord", "*.index"])
def test_corrupt_cache_file_is_rewritten(samples, tmp_path, pattern):
    ensure_records(samples, tmp_path)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:200] + bytes(50))
    records = ensure_records(samples, tmp_path)
    assert next(read_records([records[samples[-1].sample_id]]).as_numpy_iterator()) == samples[-1].path.read_bytes()


def test_ensure_records_rejects_file_changed_since_scan(leaves, tmp_path):
    first, second, *_ = samples = load_dataset(shutil.copytree(leaves, tmp_path / "leaves"))[0].included_samples
    shutil.copy(second.path, first.path)
    with pytest.raises(InputError, match="has changed"):
        ensure_records(samples, tmp_path)
