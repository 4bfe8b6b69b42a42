"""The routes of `plantkeras serve`: the page, the JSON API and its OpenAPI description."""

import json
from dataclasses import dataclass, fields, make_dataclass
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.routing import Route

from plantkeras.apps.diagnosis import page
from plantkeras.apps.diagnosis.advice import AdviceEntry
from plantkeras.apps.server.prediction_queue import PredictionQueue
from plantkeras.apps.server.uploads import MAX_BODY_BYTES, MAX_FORM_FILES, UploadReader
from plantkeras.inference.predictor import Predictor
from plantkeras.predictions import Prediction

JSON_LINES = "application/jsonl"
_REVALIDATE = {"Cache-Control": "no-cache"}
"""Without it, a browser keeps a file for a time of its own choice, across restarts and upgrades of the server."""
_UNREGISTER_SCRIPT = "skipWaiting(); onactivate = () => registration.unregister();"
"""Evicts an offline app that was once hosted at this address. Browsers would keep showing its model."""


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


_UNSENT_FIELDS = ("is_per_leaf", "leaf_index", "box", "mask", "extra")
_FIELDS = [(each.name, each.type, each.default) for each in fields(Prediction) if each.name not in _UNSENT_FIELDS]
_PREDICTION_MODEL = make_dataclass("Prediction", [*_FIELDS, ("mask", str | None, None)], kw_only=True)
_PREDICTION_MODEL.__doc__ = Prediction.__doc__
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
    200: {"model": _PREDICTION_MODEL, "description": "One line for each image.", "content": {JSON_LINES: {}}},
    400: {"model": RequestError, "description": "The multipart form is malformed or has no file."},
    408: {"model": RequestError, "description": "The upload stalled."},
    413: {"model": RequestError, "description": f"The body is over {MAX_BODY_BYTES // 10**6} MB."},
    422: {"model": _PREDICTION_MODEL, "description": "No image can be decoded. `reason` gives the cause."},
    503: {"model": RequestError, "description": "The server is at capacity. Retry after `Retry-After` seconds."},
}


class _RevalidatedFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_REVALIDATE)
        return response


def create_app(predictor: Predictor, model_path: Path, advice: list[AdviceEntry]) -> FastAPI:
    """Return the ASGI application for `predictor`, which was loaded from the run or the file at `model_path`."""
    # FastAPI's documentation pages load scripts from a CDN.
    app = FastAPI(title="plantkeras", version=version("plantkeras"), docs=None)
    run, card_url = predictor.run, None
    generated_files = {page.SERVICE_WORKER_NAME: Response(_UNREGISTER_SCRIPT, media_type="text/javascript")}
    if run and run.model_card_file.is_file():
        card = run.model_card_file.read_bytes()
        card_url = f"model_card.html?v={page.hash_content(card)}"
        generated_files["model_card.html"] = HTMLResponse(card, headers=_REVALIDATE)
    config = page.create_config(model_path, (run.scored_file if run else model_path).read_bytes(), advice, card_url)
    generated_files[page.CONFIG_NAME] = JSONResponse(config, headers=_REVALIDATE)
    upload_reader, queue = UploadReader(), PredictionQueue(predictor)

    @app.post(
        "/predict", operation_id="predict", responses=_PREDICT_RESPONSES, openapi_extra={"requestBody": _PREDICT_BODY}
    )
    async def predict(request: Request, mask: bool = False) -> Response:
        """Classify one encoded image, or each file of a multipart form, as `plantkeras predict --json` does.

        With `mask`, a model that was trained with masks adds its label mask as a base64 PNG.
        """
        async with upload_reader.read(request) as uploads:
            results = await queue.predict(uploads, with_masks=mask and predictor.has_decoder)
        return Response(
            "".join(json.dumps(result) + "\n" for result in results),
            HTTPStatus.UNPROCESSABLE_CONTENT if all(each["status"] == "error" for each in results) else HTTPStatus.OK,
            {"X-Content-Type-Options": "nosniff", "X-Config-Version": config["version"]},
            "application/json" if len(results) == 1 else JSON_LINES,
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

    app.routes.extend(Route(f"/{name}", response, methods=["GET"]) for name, response in generated_files.items())
    app.mount("/", _RevalidatedFiles(directory=page.STATIC_DIRECTORY, html=True))
    return app
