"""The routes of `plantkeras review`."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

from plantkeras.datasets.manifest import Sample
from plantkeras.errors import InputError
from plantkeras.labeling.origin_guard import require_same_origin
from plantkeras.labeling.previews import MAX_SIDES, encode_preview
from plantkeras.labeling.review_table import Edit, ReviewTable
from plantkeras.utils.cache import compute_digest
from plantkeras.utils.text import make_printable
from plantkeras.web import page

STATIC_DIRECTORY = Path(__file__).with_name("static")
_PREVIEW_HEADERS = {"Cache-Control": "private, max-age=600"}


@dataclass
class NewName:
    kind: Literal["class", "grade"]
    name: str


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
            raise HTTPException(HTTPStatus.CONFLICT, "The server now shows another table. Review this one again.")

    async def check_index(index: int) -> int:
        if not 0 <= index < len(table.images):
            raise HTTPException(HTTPStatus.NOT_FOUND, f"The table has no image {index}.")
        return index

    app = FastAPI(openapi_url=None, exception_handlers={InputError: _report_error, OSError: _report_error})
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
                "is_multilabel": table.is_multilabel,
                "classes": table.list_classes(),
                "grades": table.list_grades() if table.has_grades else None,
                "rows": table.describe_images(),
                "order": table.rank_images(),
            }
        )

    @router.post("/edits")
    def save_edits(edits: list[Edit]) -> None:
        """Respond once `edits` are on disk."""
        table.save_edits(edits)

    @router.post("/names")
    def normalize_name(new: NewName) -> Response:
        return _create_json_response({"name": table.normalize_name(new.name, is_grade=new.kind == "grade")})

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
    return bool(cell) and not is_annotation and heading != "sha256"


async def _report_error(_: Request, error: Exception) -> Response:
    if isinstance(error, OSError):
        return _create_json_response({"detail": f"{error.strerror}."}, HTTPStatus.INSUFFICIENT_STORAGE)
    message = str(error).removesuffix(".")
    return _create_json_response({"detail": f"{message[:1].upper()}{message[1:]}."}, HTTPStatus.UNPROCESSABLE_CONTENT)


def _create_json_response(content: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    """Unlike FastAPI's encoder, `json.dumps` is fast on many rows, and escapes the surrogates of non-Unicode names."""
    return Response(json.dumps(content), status, media_type="application/json")
