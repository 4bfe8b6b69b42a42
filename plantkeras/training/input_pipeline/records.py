"""Writes and reads images as sharded, content-addressed TFRecords. Shards are only added, never modified."""

import hashlib
import itertools
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import tensorflow as tf

from plantkeras.compat import read_record_at
from plantkeras.datasets import prepared_records
from plantkeras.datasets.integrity import read_verified_bytes
from plantkeras.datasets.manifest import ByteRange, Sample
from plantkeras.datasets.prepared_records import RecordLocation, Shard, get_mask_key
from plantkeras.errors import ImageDecodeError, InputError
from plantkeras.images.codec import encode_for_storage
from plantkeras.utils.console import log_info, track_progress
from plantkeras.utils.files import write_atomically
from plantkeras.utils.parallel import map_in_threads

FEATURES = {"key": tf.io.FixedLenFeature((), tf.string), "image": tf.io.FixedLenFeature((), tf.string)}
IMAGES_PER_SHARD = 512
_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # TFRecord framing: the length and its checksum, and the data's checksum.


def ensure_records(
    samples: Sequence[Sample], directory: Path, *, copy_prepared: bool = False
) -> dict[str, RecordLocation]:
    """Write the records that are missing for `samples`, and locate all of them.

    Args:
        samples: The samples whose images and masks are needed.
        directory: Holds earlier shards and receives new ones.
        copy_prepared: Whether to copy prepared records into `directory` instead of reading them in place.

    Returns:
        The location of each image by `sample_id`, and of each mask by `get_mask_key`.

    Raises:
        InputError: If an image has changed or become unreadable, or a prepared shard is corrupt.
    """
    required = {sample.sample_id: sample for sample in samples}
    for sample in samples:
        if sample.mask_path:
            required[get_mask_key(sample)] = Sample(path=sample.mask_path, label=sample.label)
    usable_keys = required.keys() | map(get_mask_key, samples)  # Prepared records may hold masks that have no file.
    records: dict[str, RecordLocation] = {}
    prepared = [] if copy_prepared else prepared_records.list_record_directories(samples)
    for location in [*prepared, directory]:
        for shard in prepared_records.read_shards(location):
            found = {key: record for key, record in shard.records.items() if key in usable_keys and key not in records}
            if found and _verify_shard(shard, repair=location == directory):
                records |= found

    missing = {key: sample for key, sample in required.items() if key not in records}
    images = track_progress(map_in_threads(_encode_sample, missing.items()), "Writing records", total=len(missing))
    for batch in itertools.batched(filter(None, images), IMAGES_PER_SHARD, strict=False):
        records |= _write_shard(directory, batch).records
    return records


def read_records(records: Iterable[RecordLocation]) -> tf.data.Dataset:
    """Return a dataset of the encoded images at `records`, in order. Seeking shuffles in constant memory."""
    shards, offsets = zip(*((str(record.image.shard), record.offset) for record in records), strict=True)

    locations = tf.data.Dataset.from_tensor_slices((list(shards), tf.constant(offsets, tf.int64)))
    return locations.flat_map(read_record_at).map(lambda record: tf.io.parse_single_example(record, FEATURES)["image"])


def _encode_sample(item: tuple[str, Sample]) -> tuple[str, bytes] | None:
    key, sample = item
    try:
        return key, encode_for_storage(read_verified_bytes(sample))
    except ImageDecodeError as error:
        if not sample.sha256:
            return None  # Only masks have no hash. The segmenter replaces an unreadable one.
        raise InputError(f"{sample.path}: {error}. Run the command again.") from None


def _write_shard(directory: Path, images: Sequence[tuple[str, bytes]]) -> Shard:
    name = hashlib.sha256("".join(key for key, _ in images).encode()).hexdigest()[:16]
    path = directory / f"photos-{name}.tfrecord"
    records, offset = {}, 0
    with write_atomically(path) as temporary:
        with tf.io.TFRecordWriter(str(temporary)) as writer:
            for key, image in images:
                example = _serialize_example(key, image)
                writer.write(example)
                start = offset + _HEADER_BYTES + example.index(image)
                records[key] = RecordLocation(offset, ByteRange(path, start, len(image)))
                offset += _HEADER_BYTES + len(example) + _FOOTER_BYTES
        shard = Shard(path, zlib.crc32(temporary.read_bytes()), records)
    prepared_records.write_index(shard)
    return shard


def _serialize_example(key: str, image: bytes) -> bytes:
    example = tf.train.Example()
    example.features.feature["key"].bytes_list.value.append(key.encode())
    example.features.feature["image"].bytes_list.value.append(image)
    return bytes(example.SerializeToString(deterministic=True))


def _verify_shard(shard: Shard, *, repair: bool) -> bool:
    """Return whether `shard` matches its checksum. If not, delete its index if `repair`, else raise `InputError`."""
    if shard.path.is_file() and zlib.crc32(shard.path.read_bytes()) == shard.crc32:
        return True
    if not repair:
        raise InputError(f"{shard.path} is corrupt. Copy it again, or run `plantkeras prepare` again.")
    log_info(f"{shard.path.name} in the cache is corrupt; writing its images again.")
    shard.path.with_suffix(".index").unlink(missing_ok=True)
    return False
