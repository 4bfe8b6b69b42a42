"""Pretrained backbones, downloaded from Hugging Face once and then read from its cache."""

import contextlib
import errno
import io
from pathlib import Path
from typing import Any

import keras

from plantkeras.errors import DownloadError

# A fixed revision gives everyone the same weights, and is found in the cache without a network request.
REVISIONS = {
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
MAX_TIMEOUT_SECONDS = 2**31 // 1000
"""httpcore2 2.19 raises OverflowError as it connects if the timeout, in milliseconds, exceeds a 32-bit integer."""


def load_backbone(repository: str, **arguments: Any) -> keras.Model:
    """Return the pretrained keras-hub backbone of a Hugging Face `repository`. `arguments` override its config."""
    directory = download_weights(repository)
    import keras_hub

    with contextlib.redirect_stdout(io.StringIO()):  # The MobileNet loader prints a line for every weight.
        return keras_hub.models.Backbone.from_preset(str(directory), **arguments)


def download_weights(repository: str) -> Path:
    """Return the cache directory of `repository`, downloading it if needed. Raises `DownloadError` on failure."""
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    try:
        for name in ("config.json", "model.safetensors"):
            path = hf_hub_download(repository, name, revision=REVISIONS.get(repository))
    except Exception as error:  # Its HTTP client's errors share no base class with its own.
        raise DownloadError(
            f"could not download the pretrained weights {repository} from huggingface.co: {_describe_failure(error)}"
        ) from error
    return Path(path).parent


def _describe_failure(error: BaseException) -> str:
    """Return the cause and its remedy. huggingface_hub wraps most HTTP errors in LocalEntryNotFoundError."""
    from huggingface_hub import constants
    from huggingface_hub.errors import OfflineModeIsEnabled

    cause: BaseException | None = error
    while cause:
        match getattr(getattr(cause, "response", None), "status_code", None):
            case 429:
                return "the rate limit is exceeded (HTTP 429). Wait a few minutes, or set HF_TOKEN for a higher limit."
            case 401 | 403 as status:
                return f"access is denied (HTTP {status}). Check HF_TOKEN, and that your proxy or firewall allows it."
            case int(status) if status >= 400:
                return f"the server returned HTTP {status}. Try again later, and check HF_ENDPOINT if it is set."
        if isinstance(cause, OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set, and they are not cached. Unset it for the first run."
        code = getattr(cause, "errno", None)
        # The Xet client reports I/O errors as text, without an errno.
        if code in (errno.ENOSPC, errno.EDQUOT) or "No space left on device" in str(cause):
            return f"the disk that holds {constants.HF_HUB_CACHE} is full. Free some space, or set HF_HOME."
        if code in (errno.EACCES, errno.EROFS) and getattr(cause, "filename", None):
            return f"{constants.HF_HUB_CACHE} is not writable. Set HF_HOME to a writable directory."
        cause = cause.__cause__
    return (
        f"the connection failed ({type(error.__cause__ or error).__name__}). "
        "Connect to the internet for the first run; later runs work offline."
    )
