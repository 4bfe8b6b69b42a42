"""Receives uploads within limits on size, total size and rate. Those over 1 MB go to anonymous temporary files."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 32_000_000
MAX_BUFFERED_BYTES = 256_000_000
"""The limit on the bodies of all requests in progress."""
MAX_FORM_FILES = 32
IDLE_TIMEOUT_SECONDS = 30
MIN_BYTES_PER_SECOND = 1000
"""The lowest mean rate of an upload, after its first `IDLE_TIMEOUT_SECONDS`."""


def make_overload_error(cause: str) -> HTTPException:
    """Return a 503 response that gives `cause` and asks the client to retry."""
    return HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"{cause}; try again shortly", {"Retry-After": "1"})


@dataclass(eq=False)
class _Transfer:
    """A body that is being received. Times are those of the event loop."""

    timeout: asyncio.Timeout
    start_time: float
    byte_count: int = 0


class UploadReader:
    """Reads request bodies for one event loop. When the buffer is full, stalled uploads are evicted for new ones."""

    def __init__(self) -> None:
        self._buffered_bytes = 0
        self._transfers: set[_Transfer] = set()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[list[UploadFile]]:
        """Yield the files of a multipart `request`, or else its body. They are deleted on exit.

        Raises:
            HTTPException: 400 for a malformed or incomplete body, 408 for a stalled client, 413 for a body over
                `MAX_BODY_BYTES`, or 503 on eviction at `MAX_BUFFERED_BYTES` and on cancellation.
        """
        _check_body_size(int(request.headers.get("content-length", 0)))
        transfer = _Transfer(asyncio.timeout(IDLE_TIMEOUT_SECONDS), asyncio.get_running_loop().time())
        try:
            with ExitStack() as files:
                yield await self._receive_uploads(request, transfer, files)
        except asyncio.CancelledError:  # Uvicorn's shutdown timeout has expired. It would log a traceback.
            raise make_overload_error("the server is shutting down") from None
        finally:
            self._buffered_bytes -= transfer.byte_count

    async def _receive_uploads(self, request: Request, transfer: _Transfer, files: ExitStack) -> list[UploadFile]:
        is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
        self._transfers.add(transfer)
        try:
            async with transfer.timeout:
                chunks = self._stream_body(request, transfer)
                return await _parse_form(request, chunks, files) if is_form else [await _spool_body(chunks, files)]
        except TimeoutError:
            if transfer not in self._transfers:
                raise make_overload_error(f"the uploads in progress exceed {MAX_BUFFERED_BYTES // 10**6} MB") from None
            message = (
                f"the upload stalled: it sent no data for {IDLE_TIMEOUT_SECONDS} seconds, "
                f"or under {MIN_BYTES_PER_SECOND} bytes a second"
            )
            raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
        except OSError as error:
            raise make_overload_error(f"the server cannot write a temporary file ({error.strerror})") from None
        except ClientDisconnect:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "the client disconnected during the upload") from None
        finally:
            self._transfers.discard(transfer)

    async def _stream_body(self, request: Request, transfer: _Transfer) -> AsyncGenerator[bytes]:
        async for chunk in request.stream():
            now = asyncio.get_running_loop().time()
            transfer.byte_count += len(chunk)
            self._buffered_bytes += len(chunk)
            _check_body_size(transfer.byte_count)
            while transfer in self._transfers and self._buffered_bytes > MAX_BUFFERED_BYTES:
                self._evict_transfer(now)
            if transfer not in self._transfers:
                raise TimeoutError
            rate_deadline = transfer.start_time + transfer.byte_count / MIN_BYTES_PER_SECOND
            transfer.timeout.reschedule(min(now, rate_deadline) + IDLE_TIMEOUT_SECONDS)
            yield chunk

    def _evict_transfer(self, now: float) -> None:
        """Expire the transfer with the highest product of size and age, which an occasional byte does not lower."""
        transfer = max(self._transfers, key=lambda each: each.byte_count * (now - each.start_time))
        self._transfers.remove(transfer)
        self._buffered_bytes -= transfer.byte_count
        transfer.byte_count = 0
        if not transfer.timeout.expired():
            transfer.timeout.reschedule(now)


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        message = f"the request body is over the limit of {MAX_BODY_BYTES // 10**6} MB; send a smaller image"
        raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, message)


async def _spool_body(chunks: AsyncIterator[bytes], files: ExitStack) -> UploadFile:
    file: Any = files.enter_context(SpooledTemporaryFile(MultiPartParser.spool_max_size))  # noqa: SIM115
    upload = UploadFile(file, size=0)
    async for chunk in chunks:
        await upload.write(chunk)
    return upload


async def _parse_form(request: Request, chunks: AsyncGenerator[bytes], files: ExitStack) -> list[UploadFile]:
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=MAX_FORM_FILES).parse()
    except MultiPartException as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the multipart form is invalid: {error.message}") from None
    uploads = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    if not uploads:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "the multipart form has no complete part with a filename")
    for upload in uploads:
        files.enter_context(upload.file)
    return uploads
