"""Reads uploaded images into memory, within limits on their size, their total size and their idle time."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 32_000_000
MAX_BUFFERED_BYTES = 256_000_000
"""The limit on the bodies of all requests in progress."""
MAX_FORM_FILES = 32
IDLE_TIMEOUT_SECONDS = 30


class Upload(NamedTuple):
    """One encoded image, with its file name if it came in a multipart form."""

    file_name: str | None
    content: bytes


def make_overload_error(cause: str) -> HTTPException:
    """Return a 503 response that gives `cause` and asks the client to retry."""
    return HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"{cause}; try again shortly", {"Retry-After": "1"})


class UploadReader:
    """Reads request bodies for one event loop. A stalled client holds only the bytes that it has sent."""

    def __init__(self) -> None:
        self._buffered_bytes = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[list[Upload]]:
        """Yield the files of a multipart `request`, or else its body. They count against the limit until the exit.

        Raises:
            HTTPException: 400 for a malformed or incomplete body, 408 for an idle client, 413 for a body over
                `MAX_BODY_BYTES`, or 503 over `MAX_BUFFERED_BYTES`.
        """
        received_bytes = 0

        async def stream_body() -> AsyncGenerator[bytes]:
            nonlocal received_bytes
            _check_body_size(int(request.headers.get("content-length", 0)))
            chunks = request.stream()
            while chunk := await _receive_chunk(chunks):
                received_bytes += len(chunk)
                self._buffered_bytes += len(chunk)
                _check_body_size(received_bytes)
                if self._buffered_bytes > MAX_BUFFERED_BYTES:
                    raise make_overload_error(f"the uploads in progress exceed {MAX_BUFFERED_BYTES // 10**6} MB")
                yield chunk

        try:
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                yield await _parse_form(request, stream_body())
            else:
                yield [Upload(None, b"".join([chunk async for chunk in stream_body()]))]
        finally:
            self._buffered_bytes -= received_bytes


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        message = f"the request body is over the limit of {MAX_BODY_BYTES // 10**6} MB; send a smaller image"
        raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, message)


async def _receive_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    """Return the next of `chunks`, or b"" after the last."""
    try:
        async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
            return await anext(chunks, b"")
    except TimeoutError:
        message = f"no data arrived for {IDLE_TIMEOUT_SECONDS} seconds"
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "the client disconnected during the upload") from None
    except asyncio.CancelledError:  # Uvicorn's shutdown timeout has expired. It would log a traceback.
        raise make_overload_error("the server is shutting down") from None


async def _parse_form(request: Request, chunks: AsyncGenerator[bytes]) -> list[Upload]:
    parser = MultiPartParser(request.headers, chunks, max_files=MAX_FORM_FILES)
    parser.spool_max_size = MAX_BODY_BYTES  # By default, a file over 1 MB is written to a temporary file.
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the multipart form is invalid: {error.message}") from None
    files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    uploads = [Upload(file.filename, await file.read()) for file in files]
    await form.close()
    if not uploads:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "the multipart form has no complete part with a filename")
    return uploads
