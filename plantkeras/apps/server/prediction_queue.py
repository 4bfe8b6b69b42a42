"""A bounded queue between the event loop and the threads that run the model."""

import asyncio
import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.datastructures import UploadFile

from plantkeras.apps.server.decode_limits import estimate_decode_bytes
from plantkeras.apps.server.uploads import make_overload_error
from plantkeras.errors import ImageDecodeError
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction
from plantkeras.segmentation.mask_files import encode_mask
from plantkeras.utils.parallel import CPU_COUNT

MAX_QUEUE_LENGTH = 64
"""The limit on images that are waiting or running."""
MAX_THREAD_COUNT = 4
"""For small images. With the default recipe, each takes about 25 MB for the model's activations."""
MAX_SMALL_IMAGE_BYTES = 24_000_000
"""The limit on the size of a file plus the memory to decode it, for images that are decoded concurrently."""


class PredictionQueue:
    """Runs `predictor` for one event loop: small images on several threads, and large ones one at a time."""

    def __init__(self, predictor: Predictor) -> None:
        self.length = 0
        self._predictor = predictor
        # Headers are read one at a time too, because several decoders copy the whole file to read one.
        self._header_executor, self._large_image_executor = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._small_image_executor = ThreadPoolExecutor(min(CPU_COUNT, MAX_THREAD_COUNT))

    async def predict(self, uploads: Sequence[UploadFile], *, with_masks: bool) -> list[dict[str, Any]]:
        """Return the JSON object of each of `uploads`. Raise a 503 `HTTPException` if they do not fit in the queue."""
        if self.length + len(uploads) > MAX_QUEUE_LENGTH:
            raise make_overload_error(f"the queue is at its limit of {MAX_QUEUE_LENGTH} images")
        self.length += len(uploads)
        try:
            return await asyncio.gather(*(self._dispatch_upload(upload, with_masks) for upload in uploads))
        finally:
            self.length -= len(uploads)

    async def _dispatch_upload(self, upload: UploadFile, with_mask: bool) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        try:
            is_small = await loop.run_in_executor(self._header_executor, self._is_small, upload)
            executor = self._small_image_executor if is_small else self._large_image_executor
            return await loop.run_in_executor(executor, self._predict, upload, with_mask) | {"path": upload.filename}
        except ImageDecodeError as error:
            return Prediction(path=upload.filename, status="error", reason=str(error)).as_dict()

    def _is_small(self, upload: UploadFile) -> bool:
        free_bytes, shape = MAX_SMALL_IMAGE_BYTES - (upload.size or 0), self._predictor.preprocessor.shape
        return free_bytes > 0 and estimate_decode_bytes(_read_upload(upload), shape) <= free_bytes

    def _predict(self, upload: UploadFile, with_mask: bool) -> dict[str, Any]:
        content = _read_upload(upload)
        estimate_decode_bytes(content, self._predictor.preprocessor.shape)  # `_is_small` skips a large file's header.
        if not with_mask:
            return self._predictor.predict_image(content).as_dict()
        prediction, labels = self._predictor.segment_image(content)
        return prediction.as_dict() | {"mask": base64.b64encode(encode_mask(labels)).decode()}


def _read_upload(upload: UploadFile) -> bytes:
    upload.file.seek(0)
    return upload.file.read()
