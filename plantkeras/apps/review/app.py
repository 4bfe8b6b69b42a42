"""The routes of `plantkeras review`."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles

from plantkeras.apps.diagnosis import page
from plantkeras.apps.review.edits import Edit
from plantkeras.apps.review.origin_guard import require_same_origin
from plantkeras.apps.review.previews import MAX_SIDES, encode_preview
from plantkeras.apps.review.review_table import ReviewTable, format_sentence
from plantkeras.datasets.manifest import Sample
from plantkeras.errors import InputError
from plantkeras.sources.tables.review_columns import VERSION_COLUMN
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.text import make_printable

STATIC_DIRECTORY = Path(__file__).with_name("static")
_PREVIEW_HEADERS = {"Cache-Control": "private, max-age=600"}


@dataclass
class NewName:
    kind: Literal["class", "grade"]
    name: str


@dataclass
class SyncRequest:
    edits: list[Edit]
    cursor: str


def format_train_command(table: ReviewTable) -> str:
    """Return the command that trains on `table`."""
    return make_printable(shlex.join(["plantkeras", "train", str(table.path)]))


def create_app(table: ReviewTable, name: str, prepared_samples: Iterable[Sample]) -> FastAPI:
    """Return the ASGI application that shows and edits `table`.

    Args:
        table: The table under review.
        name: The page's title.
        prepared_samples: The images to read from prepared records, whose original files may be absent.
    """
    stored_images = {(sample.path, sample.box): sample for sample in prepared_samples}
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
        return _create_json_response(
            {
                "id": current_id,
                "name": make_printable(name),
                "output_path": make_printable(str(table.path)),
                "train_command": format_train_command(table),
                "order": table.rank_images(),
            }
            | table.sync_edits([], cursor="")
        )

    @router.post("/edits")
    def sync_edits(request: SyncRequest) -> Response:
        """Respond once the accepted edits are on disk. The page also polls this, with no edits."""
        return _create_json_response(table.sync_edits(request.edits, request.cursor))

    @router.post("/names")
    def add_name(new: NewName) -> Response:
        return _create_json_response(table.add_name(new.name, is_grade=new.kind == "grade"))

    @router.get("/rows/{index}")
    async def get_cells(index: Annotated[int, Depends(check_index)]) -> Response:
        return _create_json_response([cell for cell in table.get_record(index).items() if _is_detail(*cell)])

    @router.get("/rows/{index}/{size}.jpg")
    def get_preview(index: Annotated[int, Depends(check_index)], size: Literal["thumbnail", "full"]) -> Response:
        image = table.images[index]
        content = encode_preview(stored_images.get((image.path, image.box), image), MAX_SIDES[size])
        return Response(content, media_type="image/jpeg", headers=_PREVIEW_HEADERS)

    app.include_router(router)
    app.mount("/web", StaticFiles(directory=page.STATIC_DIRECTORY))
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return app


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
