"""ONNX Runtime Web: downloaded once from its npm package, verified against a checksum, and read from the cache."""

import base64
import gzip
import hashlib
import io
import os
import tarfile
import zlib
from contextlib import suppress
from typing import NamedTuple

from plantkeras.errors import DownloadError
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.console import log_info
from plantkeras.utils.files import get_cache_directory, write_atomically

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
    directory = get_cache_directory("sources") / f"onnxruntime-web-{VERSION}-{compute_digest(SHA512)}"
    with suppress(OSError, EOFError, zlib.error):
        files = RuntimeFiles((directory / SCRIPT_NAME).read_bytes(), (directory / WASM_NAME).read_bytes())
        if hashlib.sha256(files.script + gzip.decompress(files.gzipped_wasm)).hexdigest() == FILES_SHA256:
            return files
    files = _extract_runtime(_download_tarball())
    directory.mkdir(exist_ok=True)
    for name, content in zip((SCRIPT_NAME, WASM_NAME), files, strict=True):
        with write_atomically(directory / name) as temporary:
            temporary.write_bytes(content)
    return files


def _extract_runtime(tarball: bytes) -> RuntimeFiles:
    with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
        script = archive.extractfile("package/dist/ort.wasm.bundle.min.mjs")
        wasm = archive.extractfile("package/dist/ort-wasm-simd-threaded.wasm")
        assert script and wasm
        # It shrinks to a quarter, on any host and in the device's storage.
        return RuntimeFiles(script.read(), gzip.compress(wasm.read(), 6, mtime=0))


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
