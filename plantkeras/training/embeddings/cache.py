"""The content-addressed embedding cache, keyed by backbone, runtime, sample and augmentation seed."""

import hashlib
import io
import itertools
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from plantkeras.conversion.calibration_images import generate_calibration_inputs
from plantkeras.recipes import Recipe
from plantkeras.training.embeddings.extractor import BackboneOutputs, EmbeddingExtractor, Embeddings
from plantkeras.training.embeddings.patch_file import MAX_PATCH_BYTES
from plantkeras.training.input_pipeline.pipeline import InputPipeline, SampleRequest
from plantkeras.utils.console import log_info, track_progress
from plantkeras.utils.files import get_cache_directory, write_atomically

VERSION = 5
"""Increment it when the same image and weights would give another embedding."""
LIBRARIES = ("tensorflow", "keras", "keras-hub", "ai-edge-litert", "onnxruntime", "opencv-python-headless", "pillow")
"""Those that decode an image, convert the backbone or run it."""
ROWS_PER_FILE = 64
MAX_VECTOR_BYTES = 10**10
"""The limit on the pooled embeddings that the cache keeps, of all backbones together."""
_DTYPES = {"vector": np.float32, "patches": np.float16}
_CORRUPT_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class EmbeddingCache:
    """The cache directory of one frozen backbone, which `recipe` describes.

    The patch embeddings of `patch_requests` are stored too, whenever the backbone runs on them.
    """

    def __init__(
        self,
        backbone: keras.Model,
        recipe: Recipe,
        pipeline: InputPipeline,
        patch_requests: Sequence[SampleRequest] = (),
    ) -> None:
        self._backbone, self._pipeline = backbone, pipeline
        self._keys_by_file: dict[Path, list[str]] = {}
        self._patch_keys = {pipeline.get_cache_key(request) for request in patch_requests}
        settings = [VERSION, recipe.model, recipe.network, recipe.image_size, recipe.views, recipe.litert]
        settings.append(backbone.inputs[0].shape)
        digest = hashlib.sha256(json.dumps([*settings, *map(version, LIBRARIES)], sort_keys=True).encode())
        if recipe.litert == "int8":
            for inputs in generate_calibration_inputs(backbone.inputs):
                digest.update(np.array(list(inputs.values())).tobytes())
        for weight in backbone.weights:
            digest.update(weight.numpy().tobytes())
        key = f"{recipe.model}-{digest.hexdigest()[:16]}"
        self.directory = get_cache_directory("features", key)
        self._directories = {"vector": self.directory}
        if patch_requests:
            self._directories["patches"] = get_cache_directory("patches", key)

    def get_outputs(self, extractor: EmbeddingExtractor, name: str, requests: Sequence[SampleRequest]) -> NDArray[Any]:
        """Return the backbone's output `name`, with a row for each request. Missing rows are computed and stored."""
        result = np.zeros((len(requests), *self._backbone.output[name].shape[1:]), _DTYPES[name])
        missing: dict[str, list[int]] = {}
        for row, request in enumerate(requests):
            missing.setdefault(self._pipeline.get_cache_key(request), []).append(row)
        for path in sorted(self._directories[name].glob(f"{extractor.runtime}-*.npz")):
            for key, value in self._read_entries(path, missing.keys()):
                result[missing.pop(key, [])] = value

        computed = compute_outputs(extractor, self._pipeline, [requests[rows[0]] for rows in missing.values()])
        for batch in itertools.batched(zip(missing, computed, strict=True), ROWS_PER_FILE, strict=False):
            for key, outputs in batch:
                result[missing[key]] = outputs[name]
            if name == "vector":
                self._write_entries(extractor, "vector", batch)
            if with_patches := [(key, outputs) for key, outputs in batch if key in self._patch_keys]:
                self._write_entries(extractor, "patches", with_patches)
                _evict_files(self._directories["patches"].parent, MAX_PATCH_BYTES)
        if missing and name == "vector":
            _evict_files(self.directory.parent, MAX_VECTOR_BYTES)
        return result

    def _read_entries(self, path: Path, requested_keys: Set[str]) -> Iterator[tuple[str, Embeddings]]:
        """Yield the entries of the file `path`, if it has any of `requested_keys`. A file never changes."""
        if path in self._keys_by_file and requested_keys.isdisjoint(self._keys_by_file[path]):
            return
        try:
            with zipfile.ZipFile(path) as archive:  # np.load would parse a header before its checksum is verified.
                self._keys_by_file[path] = keys = np.load(io.BytesIO(archive.read("keys.npy"))).tolist()
                if not requested_keys.isdisjoint(keys):
                    with suppress(OSError):  # The cache is read-only.
                        os.utime(path)  # Eviction reads the modification time as the time of last use.
                    yield from zip(keys, np.load(io.BytesIO(archive.read("vectors.npy"))), strict=True)
        except FileNotFoundError:
            return  # Another process has evicted it.
        except _CORRUPT_ZIP_ERRORS:
            log_info(f"{path.name} in the cache is corrupt; computing its embeddings again.")
            path.unlink(missing_ok=True)

    def _write_entries(
        self, extractor: EmbeddingExtractor, name: str, entries: Sequence[tuple[str, BackboneOutputs]]
    ) -> None:
        vectors = np.array([outputs[name] for _, outputs in entries], _DTYPES[name])
        with write_atomically(self._directories[name] / f"{extractor.runtime}-{secrets.token_hex(8)}.npz") as partial:
            np.savez(partial, keys=[key for key, _ in entries], vectors=vectors)


def compute_outputs(
    extractor: EmbeddingExtractor, pipeline: InputPipeline, requests: Sequence[SampleRequest]
) -> Iterator[BackboneOutputs]:
    """Yield the backbone's outputs for each request, without the cache."""
    if requests:
        outputs = extractor(pipeline.build_dataset(requests))
        yield from track_progress(outputs, "Computing embeddings", total=len(requests))


def _evict_files(root: Path, max_bytes: int) -> None:
    """Delete the least recently used files under `root`, of any backbone, until the rest fit in `max_bytes`."""
    with suppress(OSError):  # Another process is reading or evicting them. The next write tries again.
        files = sorted(((path.stat(), path) for path in root.glob("*/[!.]*.npz")), key=lambda each: -each[0].st_mtime)
        sizes = itertools.accumulate(status.st_size for status, _ in files)
        for (_, path), total_size in zip(files, sizes, strict=True):
            if total_size > max_bytes:
                path.unlink()
