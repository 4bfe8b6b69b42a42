"""The index and manifest files of prepared TFRecords, without TensorFlow. `ensure_records` writes the shards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from plantkeras.datasets.manifest import ByteRange, Manifest, Sample, list_optional_columns, read_samples, write_samples
from plantkeras.errors import InputError
from plantkeras.runs import Run
from plantkeras.utils.files import check_format_version, read_json, write_json

FORMAT = 2
"""Format 2 has the optional columns of a manifest. Records without them are still written in format 1."""
FINGERPRINTS_FILE = "fingerprints.bin"
"""Written for samples with boxes, whose records do not hold the whole images."""
_MARKER_FILE = "records.json"  # Written last, so an incomplete directory is not recognized as a source.
_SAMPLES_FILE = "photos.csv"


class RecordLocation(NamedTuple):
    """The offset of one record in its shard, and the byte range of the encoded image inside that record."""

    offset: int
    image: ByteRange


class Shard(NamedTuple):
    """One TFRecord file, with its checksum and the location of each record."""

    path: Path
    crc32: int
    records: dict[str, RecordLocation]
    """By `Sample.sample_id` for images, and by `get_mask_key` for masks."""


def get_mask_key(sample: Sample) -> str:
    """Return the record key of the mask image of `sample`."""
    return f"{sample.sample_id}-segmented"


def write_index(shard: Shard) -> None:
    """Write the checksum and record locations of `shard` to its .index file."""
    locations = {key: [offset, image.start, image.length] for key, (offset, image) in shard.records.items()}
    write_json(shard.path.with_suffix(".index"), {"crc32": shard.crc32, "records": locations})


def read_shards(directory: Path) -> Iterator[Shard]:
    """Yield the shards in `directory`, skipping those whose index is corrupt."""
    for index_file in sorted(directory.glob("photos-*.index")):
        path = index_file.with_suffix(".tfrecord")
        try:
            index = read_json(index_file)
            records = {
                key: RecordLocation(offset, ByteRange(path, start, length))
                for key, (offset, start, length) in index["records"].items()
            }
            yield Shard(path, index["crc32"], records)
        except ValueError, KeyError, TypeError, FileNotFoundError:
            continue


def write_prepared_manifest(directory: Path, samples: Sequence[Sample]) -> None:
    """Write the manifest of `samples` and the marker file, which complete the prepared `directory`."""
    write_samples(directory / _SAMPLES_FILE, samples)
    write_json(directory / _MARKER_FILE, {"format": FORMAT if list_optional_columns(samples) else 1})


def is_prepared_directory(directory: Path) -> bool:
    """Return whether `directory` is the complete output of `prepare`."""
    return (directory / _MARKER_FILE).is_file() and (directory / _SAMPLES_FILE).is_file()


def read_prepared_samples(directory: Path) -> list[Sample]:
    """Return the samples of the prepared `directory`. Raise `InputError` if an included one has no record."""
    check_format_version(directory, read_json(directory / _MARKER_FILE)["format"], FORMAT)
    samples = _attach_byte_ranges(read_samples(directory / _SAMPLES_FILE), [directory.absolute()])
    if missing := [sample for sample in samples if not sample.excluded and not sample.byte_range]:
        raise InputError(
            f"{directory} lacks the records of {len(missing)} images, such as {missing[0].path.name}. "
            "Copy the complete directory again, or run `plantkeras prepare` again."
        )
    return samples


def list_record_directories(samples: Iterable[Sample]) -> list[Path]:
    """Return the prepared directories that `samples` are read from."""
    return sorted({sample.byte_range.shard.parent for sample in samples if sample.byte_range})


def read_run_manifest(run: Run) -> Manifest:
    """Return the manifest of `run`, with byte ranges for the samples that it read from prepared records."""
    return Manifest(_attach_byte_ranges(read_samples(run.split_file), map(Path, run.config["records"])))


def _attach_byte_ranges(samples: Iterable[Sample], directories: Iterable[Path]) -> list[Sample]:
    shards = (shard for directory in directories for shard in read_shards(directory) if shard.path.is_file())
    images = {key: record.image for shard in shards for key, record in shard.records.items()}
    return [replace(sample, byte_range=images.get(sample.sample_id)) for sample in samples]
