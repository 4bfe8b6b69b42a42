"""`plantkeras prepare`: images converted to TFRecords."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plantkeras.datasets.manifest import Manifest
from plantkeras.datasets.prepared_records import FINGERPRINTS_FILE, write_prepared_manifest
from plantkeras.deduplication.fingerprint_file import write_fingerprints
from plantkeras.reports.text import log_manifest_warnings
from plantkeras.sources import SourceOptions, Sources, load_dataset
from plantkeras.sources.plantvillage.leaf_map import attach_masks
from plantkeras.utils.console import suppress_native_logs
from plantkeras.utils.files import PathLike, check_output_path, get_cache_directory, write_atomically
from plantkeras.utils.text import format_count


@dataclass(frozen=True, repr=False)
class Prepared:
    """The result of `prepare`: the directory of the records, and their samples."""

    path: Path
    manifest: Manifest

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        images = format_count(len(self.manifest.included_samples), "image")
        return f"{images} in {format_count(len(self.manifest.classes), 'class', 'classes')} are records in {self.path}"


def prepare(source: Sources, *, out: PathLike | None = None, **source_options: Any) -> Prepared:
    """Write the images of `source` as TFRecords.

    Args:
        source: One source or several, as for `train`.
        out: A new directory, which is then usable as a source. The default is the cache, where `train` finds them.
        **source_options: How to read `source`, such as `drop=["other"]`.
    """
    output_directory = None if out is None else check_output_path(out).resolve()
    with suppress_native_logs():
        manifest, fingerprints = load_dataset(source, SourceOptions(**source_options))
        log_manifest_warnings(manifest)
        from plantkeras.training.input_pipeline.records import ensure_records

        if output_directory is None:
            ensure_records(manifest.included_samples, get_cache_directory("records"))
            return Prepared(get_cache_directory("records"), manifest)
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(output_directory) as partial:
            partial.mkdir()
            ensure_records(attach_masks(manifest).included_samples, partial, copy_prepared=True)
            if hashes := {sample.sha256 for sample in manifest.included_samples if sample.box}:
                stored = {sha256: replace(fingerprints[sha256], capture=None) for sha256 in hashes}
                write_fingerprints(partial / FINGERPRINTS_FILE, stored)
            write_prepared_manifest(partial, manifest.samples)
    return Prepared(output_directory, manifest)
