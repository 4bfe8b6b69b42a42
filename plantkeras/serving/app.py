"""The routes of `plantkeras serve`: the page, the JSON API and its OpenAPI description."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction
from plantkeras.serving.prediction_queue import PredictionQueue
from plantkeras.serving.uploads import MAX_BODY_BYTES, MAX_FORM_FILES, UploadReader
from plantkeras.web.advice import AdviceEntry
from plantkeras.web.page import CONFIG_NAME, MODEL_CARD_NAME, SERVICE_WORKER_NAME, STATIC_DIRECTORY, PageConfig

JSON_LINES = "application/jsonl"
_UNREGISTER_SCRIPT = "skipWaiting(); onactivate = () => registration.unregister();"


@dataclass
class Health:
    """The state of the server, and the model's classes in the order of `probabilities`."""

    status: Literal["ok"]
    classes: list[str]
    queue_length: int


@dataclass
class RequestError:
    """The reason why a request was rejected."""

    detail: str


_BINARY_SCHEMA = {"type": "string", "format": "binary"}
_FILES_SCHEMA = {"type": "array", "items": _BINARY_SCHEMA, "minItems": 1, "maxItems": MAX_FORM_FILES}
_PREDICT_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _BINARY_SCHEMA},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _FILES_SCHEMA}}},
    },
}
_PREDICT_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": Prediction,
        "description": "The prediction. For a form with several files, one line for each.",
        "content": {JSON_LINES: {}},
    },
    400: {"model": RequestError, "description": "The multipart form is malformed or has no file."},
    408: {"model": RequestError, "description": "The upload stalled."},
    413: {"model": RequestError, "description": f"The body is over {MAX_BODY_BYTES // 10**6} MB."},
    422: {"model": Prediction, "description": "No image can be decoded. `reason` gives the cause."},
    503: {"model": RequestError, "description": "The server is at capacity. Retry after `Retry-After` seconds."},
}


def create_app(predictor: Predictor, model_name: str, advice: list[AdviceEntry], model_card: Path | None) -> FastAPI:
    """Return the ASGI application for `predictor`.

    Args:
        predictor: The loaded model.
        model_name: Identifies the model in the page's history.
        advice: The rows of the advice table.
        model_card: The file of the model card, if there is one.
    """
    upload_reader, queue = UploadReader(), PredictionQueue(predictor)

    @asynccontextmanager
    async def close_queue(_: FastAPI) -> AsyncIterator[None]:
        with closing(queue):
            yield

    # FastAPI's documentation pages load scripts from a CDN.
    app = FastAPI(
        title="plantkeras", version=version("plantkeras"), docs_url=None, redoc_url=None, lifespan=close_queue
    )

    @app.post(
        "/predict", operation_id="predict", responses=_PREDICT_RESPONSES, openapi_extra={"requestBody": _PREDICT_BODY}
    )
    async def predict(request: Request, mask: bool = False) -> Response:
        """Classify one encoded image, or each file of a multipart form, as `plantkeras predict --json` does.

        With `mask`, a model that was trained with masks adds its label mask as a base64 PNG.
        """
        async with upload_reader.read(request) as uploads:
            predictions = await queue.predict(uploads, with_masks=mask)
        return Response(
            "".join(json.dumps(prediction.as_dict()) + "\n" for prediction in predictions),
            HTTPStatus.UNPROCESSABLE_CONTENT if all(each.status == "error" for each in predictions) else HTTPStatus.OK,
            {"X-Content-Type-Options": "nosniff"},
            "application/json" if len(predictions) == 1 else JSON_LINES,
        )

    @app.get("/predict", include_in_schema=False)
    async def reject_get_request() -> None:
        """Respond with 405. The static files, which are mounted at /, would respond with 404."""
        detail = "/predict takes a POST request, whose body is an encoded image or a multipart form"
        raise HTTPException(HTTPStatus.METHOD_NOT_ALLOWED, detail, {"Allow": "POST"})

    @app.get("/health", operation_id="get_health")
    async def get_health() -> Health:
        """Report that the model is loaded. It responds even when the queue is full."""
        return Health("ok", predictor.classes, queue.length)

    @app.get(f"/{CONFIG_NAME}", include_in_schema=False, response_model=None)
    async def get_page_config() -> PageConfig:
        model_card_url = MODEL_CARD_NAME if model_card else None
        return PageConfig(model_name=model_name, advice=advice, model_card=model_card_url, device=None)

    @app.get(f"/{SERVICE_WORKER_NAME}", include_in_schema=False)
    async def get_service_worker() -> Response:
        """Evict an offline app that was once hosted at this address. Browsers would keep showing its model."""
        return Response(_UNREGISTER_SCRIPT, media_type="text/javascript")

    if model_card:
        app.add_route(f"/{MODEL_CARD_NAME}", lambda _: FileResponse(model_card), include_in_schema=False)
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return app
