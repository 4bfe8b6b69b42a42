"""A bounded queue between the event loop and the threads that run the model."""

import asyncio
import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from plantkeras.errors import ImageDecodeError
from plantkeras.inference.predictor import Predictor
from plantkeras.measurement.mask_files import encode_mask
from plantkeras.predictions import EncodedMaskPrediction, Prediction
from plantkeras.serving.uploads import Upload, make_overload_error
from plantkeras.utils.parallel import CPU_COUNT

MAX_QUEUE_LENGTH = 64
"""The limit on images that are waiting or running."""


class PredictionQueue:
    """Runs `predictor` on one thread for each core, first in, first out. It serves one event loop."""

    def __init__(self, predictor: Predictor) -> None:
        self.length = 0
        self._predictor = predictor
        self._executor = ThreadPoolExecutor(CPU_COUNT)

    async def predict(self, uploads: Sequence[Upload], *, with_masks: bool = False) -> list[Prediction]:
        """Return a prediction for each of `uploads`. Raise a 503 `HTTPException` if they do not fit in the queue."""
        if self.length + len(uploads) > MAX_QUEUE_LENGTH:
            raise make_overload_error(f"the queue is at its limit of {MAX_QUEUE_LENGTH} images")
        loop, predict_upload = asyncio.get_running_loop(), partial(self._predict, with_mask=with_masks)
        self.length += len(uploads)
        try:
            return await asyncio.gather(*(loop.run_in_executor(self._executor, predict_upload, u) for u in uploads))
        except asyncio.CancelledError:  # Uvicorn's shutdown timeout has expired.
            raise make_overload_error("the server is shutting down") from None
        finally:
            self.length -= len(uploads)

    def close(self) -> None:
        """Drop the waiting images, and wait for the running ones."""
        self._executor.shutdown(cancel_futures=True)

    def _predict(self, upload: Upload, *, with_mask: bool) -> Prediction:
        if with_mask and self._predictor.has_decoder:
            with suppress(ImageDecodeError):  # `predict_image` reports it.
                prediction, labels = self._predictor.segment_image(upload.content)
                mask = base64.b64encode(encode_mask(labels)).decode()
                return EncodedMaskPrediction(**vars(replace(prediction, path=upload.file_name)), mask=mask)
        return replace(self._predictor.predict_image(upload.content), path=upload.file_name)
