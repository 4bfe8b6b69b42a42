"""ONNX Runtime Web: downloaded once from its npm package, verified against a checksum, and read from the cache."""

import base64
import gzip
import hashlib
import io
import os
import tarfile
import zlib
from pathlib import Path
from typing import NamedTuple

from plantkeras.errors import DownloadError
from plantkeras.utils.cache import compute_digest, ensure_cache_entry, lock_cache_entry
from plantkeras.utils.console import log_info
from plantkeras.utils.files import remove_path

VERSION = "1.31.1"
SHA512 = "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw=="
"""The tarball's digest in base64, as `npm view onnxruntime-web@VERSION dist.integrity` prints it."""
FILES_SHA256 = "19a6214a45e2bc1e15be7cc77238b605496d183a395082d91c3a5d39805069d4"
"""The digest of the tarball's JavaScript module followed by its WebAssembly module."""
DEFAULT_REGISTRY = "https://registry.npmjs.org"
TIMEOUT_SECONDS = 60

SCRIPT_NAME, WASM_NAME = "onnxruntime.js", "onnxruntime.bin"  # Some hosts serve .mjs with a wrong media type.


class RuntimeFiles(NamedTuple):
    """The contents of the runtime's JavaScript module, and of its WebAssembly module."""

    script: bytes
    gzipped_wasm: bytes


def load_onnx_runtime() -> RuntimeFiles:
    """Return the runtime from the cache. It is downloaded if it is missing there, or differs from `FILES_SHA256`.

    Raises:
        DownloadError: If the download fails or has a wrong checksum.
    """
    name = f"onnxruntime-web-{VERSION}-{compute_digest(SHA512)}"
    directory = ensure_cache_entry(name, _extract_runtime)
    if files := _read_verified_files(directory):
        return files
    log_info(f"The cached copy of ONNX Runtime Web {VERSION} is corrupt.")
    with lock_cache_entry(directory):
        if not _read_verified_files(directory):  # Another process may have replaced it during the wait.
            remove_path(directory)
    if files := _read_verified_files(ensure_cache_entry(name, _extract_runtime)):
        return files
    raise DownloadError(f"{directory} has a wrong SHA-256 checksum after a new download. Check that disk.")


def _read_verified_files(directory: Path) -> RuntimeFiles | None:
    try:
        files = RuntimeFiles((directory / SCRIPT_NAME).read_bytes(), (directory / WASM_NAME).read_bytes())
        digest = hashlib.sha256(files.script + gzip.decompress(files.gzipped_wasm)).hexdigest()
    except OSError, EOFError, zlib.error:
        return None
    return files if digest == FILES_SHA256 else None


def _extract_runtime(directory: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(_download_tarball())) as archive:

        def read_member(name: str) -> bytes:
            member = archive.extractfile(f"package/dist/{name}")
            assert member is not None
            return member.read()

        (directory / SCRIPT_NAME).write_bytes(read_member("ort.wasm.bundle.min.mjs"))
        # It shrinks to a quarter, on any host and in the device's storage.
        (directory / WASM_NAME).write_bytes(gzip.compress(read_member("ort-wasm-simd-threaded.wasm"), 6, mtime=0))


def _download_tarball() -> bytes:
    import httpx2

    registry = os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY")  # noqa: SIM112
    url = f"{(registry or DEFAULT_REGISTRY).rstrip('/')}/onnxruntime-web/-/onnxruntime-web-{VERSION}.tgz"
    subject = f"ONNX Runtime Web {VERSION}"
    log_info(f"Downloading {subject}.")
    try:
        response = httpx2.get(url, follow_redirects=True, timeout=TIMEOUT_SECONDS)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise DownloadError(
            f"could not download {subject}: the connection failed ({type(error).__name__}). Connect to the internet "
            "for the first web export, or set NPM_CONFIG_REGISTRY to a mirror. Later exports work offline."
        ) from error
    if not response.is_success:
        raise DownloadError(
            f"could not download {subject}: {response.url.host} returned HTTP {response.status_code}. "
            "Try again later, and check NPM_CONFIG_REGISTRY if it is set."
        )
    if hashlib.sha512(response.content).digest() != base64.b64decode(SHA512):
        raise DownloadError(
            f"the download of {subject} from {response.url.host} has a wrong SHA-512 checksum, and was discarded. "
            "Try again, and check your proxy and NPM_CONFIG_REGISTRY."
        )
    return bytes(response.content)
