"""The routes of `plantkeras review`."""

import json
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Literal

import cv2
from fastapi import APIRouter, Body, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles

from plantkeras.apps.diagnosis import page
from plantkeras.apps.review.edits import Edit
from plantkeras.apps.review.origin_guard import require_same_origin
from plantkeras.apps.review.review_table import ReviewTable, format_sentence
from plantkeras.datasets.integrity import read_sample_bytes
from plantkeras.datasets.prepared_records import read_run_manifest
from plantkeras.errors import InputError
from plantkeras.images.codec import decode_image, read_image_size, resize_image
from plantkeras.runs import Run
from plantkeras.sources.tables.review_columns import VERSION_COLUMN
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.text import make_printable

STATIC_DIRECTORY = Path(__file__).with_name("static")
_PREVIEW_SIDES = {"thumbnail": 512, "full": 4096}
_PREVIEW_HEADERS = {"Cache-Control": "private, max-age=600"}


def create_app(table: ReviewTable, source: Path, run: Run | None) -> FastAPI:
    """Return the ASGI application that shows and edits `table`, a review of `source`, which may be a `run`."""
    # The original files of prepared records may be absent.
    prepared = {(s.path, s.box): s for s in read_run_manifest(run).samples if s.byte_range} if run else {}
    # A page that stays open while another table is served on the same port must not edit that one.
    current_id = compute_digest([table.path, *((str(image.path), image.box) for image in table.images)])

    async def check_table_id(table_id: str) -> None:
        if table_id != current_id:
            raise HTTPException(HTTPStatus.CONFLICT, "The server now shows other rows. Reload this page.")

    async def check_index(index: int) -> int:
        if not 0 <= index < len(table.images):
            raise HTTPException(HTTPStatus.NOT_FOUND, f"The table has no image {index}.")
        return index

    error_types = InputError, OSError, RequestValidationError
    app = FastAPI(openapi_url=None, exception_handlers=dict.fromkeys(error_types, _report_error))
    app.middleware("http")(require_same_origin)
    router = APIRouter(prefix="/tables/{table_id}", dependencies=[Depends(check_table_id)])

    @app.get("/table.json")
    def get_table() -> Response:
        description = {
            "id": current_id,
            "name": make_printable(source.name),
            "output_path": make_printable(str(table.path)),
            "train_command": table.train_command,
            "order": table.rank_images(),
        }
        return _create_json_response(description | table.sync_edits([], cursor=""))

    @router.post("/edits")
    def sync_edits(edits: list[Edit], cursor: Annotated[str, Body()]) -> Response:
        """Respond once the accepted edits are on disk. The page also polls this, with no edits."""
        return _create_json_response(table.sync_edits(edits, cursor))

    @router.post("/names")
    def add_name(kind: Annotated[Literal["class", "grade"], Body()], name: Annotated[str, Body()]) -> Response:
        return _create_json_response(table.add_name(kind, name))

    @router.get("/rows/{index}")
    async def get_cells(index: Annotated[int, Depends(check_index)]) -> Response:
        return _create_json_response([cell for cell in table.get_record(index).items() if _is_detail(*cell)])

    @router.get("/rows/{index}/{size}.jpg")
    def get_preview(index: Annotated[int, Depends(check_index)], size: Literal["thumbnail", "full"]) -> Response:
        image = table.images[index]
        content = _encode_preview(read_sample_bytes(prepared.get((image.path, image.box), image)), _PREVIEW_SIDES[size])
        return Response(content, media_type="image/jpeg", headers=_PREVIEW_HEADERS)

    app.include_router(router)
    app.mount("/web", StaticFiles(directory=page.STATIC_DIRECTORY))
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return app


def _encode_preview(data: bytes, max_side: int) -> bytes:
    """Return the image `data`, whose format a browser may not show, as an upright JPEG with no side over `max_side`."""
    size = read_image_size(data)
    height, width = (max(1, round(side * min(1, max_side / max(size)))) for side in size)
    # A thumbnail may be enlarged by a few percent, if that lets a JPEG be decoded at half the scale.
    pixels = resize_image(decode_image(data, min_side=max(1, round(0.9 * min(height, width)))), height, width)
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def _is_detail(heading: str, cell: str) -> bool:
    """Return whether the zoom view lists `cell`. Its caption shows the annotation."""
    is_annotation = heading.removeprefix("suggested_") in ("label", "severity", "reviewed", "task", "confidence")
    return bool(cell) and not is_annotation and heading not in ("sha256", VERSION_COLUMN)


async def _report_error(_: Request, error: Exception) -> Response:
    if isinstance(error, OSError):
        return _create_json_response({"detail": f"{error.strerror}."}, HTTPStatus.INSUFFICIENT_STORAGE)
    if isinstance(error, RequestValidationError):  # FastAPI's own response fails on a surrogate in the input.
        error = InputError("; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()))
    return _create_json_response({"detail": format_sentence(error)}, HTTPStatus.UNPROCESSABLE_CONTENT)


def _create_json_response(content: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    """Unlike FastAPI's encoder, `json.dumps` is fast on many rows, and escapes the surrogates of non-Unicode names."""
    return Response(json.dumps(content), status, media_type="application/json")
