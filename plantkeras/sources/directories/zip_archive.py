"""Zip archives: size limits, path validation and extraction into the cache."""

import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

import filetype

from plantkeras.datasets.location import remove_location
from plantkeras.errors import InputError
from plantkeras.images.codec import MAX_FILE_BYTES
from plantkeras.images.discovery import MAX_FILES, filter_image_files, is_ignored_file
from plantkeras.utils.cache import compute_digest, ensure_cache_entry
from plantkeras.utils.console import track_progress
from plantkeras.utils.text import format_count

MAX_UNPACKED_BYTES = 100 * 10**9
# Image files are already compressed, so an archive with a higher ratio contains something else.
MAX_COMPRESSION_RATIO = 50
_ALWAYS_ALLOWED_BYTES = 200 * 10**6
_UTF8_FLAG = 0x800
_LOCATION_FILE_NAME = re.compile(r".*\.(xmp|gpx|km[lz]|srt|mrk|cr3|raf)", re.IGNORECASE)
"""Sidecars, GPS tracks, drone logs and raw files, which no reader uses."""


@contextmanager
def open_zip(path: Path) -> Iterator[ZipFile]:
    """Open the archive at `path` if it is within the size limits. `zipfile` extracts no more than declared sizes."""
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            limit = min(MAX_UNPACKED_BYTES, max(_ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size))
            if size > limit or len(members) > MAX_FILES:
                raise InputError(
                    f"{path} would unpack to {size / 1e6:,.0f} MB in {format_count(len(members), 'file')}. "
                    f"Its limit is {limit / 1e6:,.0f} MB in {MAX_FILES:,} files. Unpack it yourself."
                )
            yield archive
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # RuntimeError: password or method.
        raise InputError(f"{path} cannot be unpacked ({error}). Download it again, or unpack it yourself.") from error


def extract_zip(path: Path) -> Path:
    """Extract the archive at `path` into the cache, once per content, and return a directory named after its stem."""
    with open_zip(path) as archive:
        top, members, directories = path.stem.strip(".") or "zip", {}, set()
        for member in archive.infolist():
            name = PureWindowsPath(_decode_member_name(member))  # Accepts both path separators.
            if name.anchor or ".." in name.parts:
                raise InputError(f'{path} holds "{member.filename}", which points outside it. Create it again.')
            is_directory = member.filename.endswith(("/", "\\"))
            if not is_directory and not any(map(is_ignored_file, name.parts)):
                members[Path(top, *name.parts)] = member
            elif not any(map(is_ignored_file, parts := name.parts if is_directory else name.parts[:-1])):
                directories.add((top, *parts))  # An empty class directory must be reported.
        if not members:
            raise InputError(f"{path} holds no images. Give a zip with a directory of images for each class.")
        if any(member.flag_bits & 1 for member in members.values()):
            raise InputError(f"{path} needs a password. Unpack it yourself, and give the directory.")
        files = [(name.parts, member.CRC, member.file_size) for name, member in members.items()]
        digest = compute_digest((files, sorted(directories)))
        return ensure_cache_entry(f"zip-{digest}", partial(_extract_members, archive, members, directories)) / top


def _decode_member_name(member: ZipInfo) -> str:
    """Return the name of `member`. macOS and Linux write UTF-8 names without setting the UTF-8 flag."""
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _extract_members(
    archive: ZipFile, members: dict[Path, ZipInfo], directories: set[tuple[str, ...]], root: Path
) -> None:
    size, free = sum(member.file_size for member in members.values()), shutil.disk_usage(root).free
    if size > free:
        raise InputError(
            f"{archive.filename} needs {size / 1e6:,.0f} MB, and the cache has {free / 1e6:,.0f} MB free. "
            "Free some space, or point PLANTKERAS_CACHE at another disk."
        )
    for name, member in track_progress(members.items(), "Unpacking", unit="file"):
        member.filename = name.as_posix()
        _remove_file_location(Path(archive.extract(member, root)))
    for parts in directories:
        root.joinpath(*parts).mkdir(parents=True, exist_ok=True)


def _remove_file_location(path: Path) -> None:
    """Remove the location from the image at `path`. Delete a video, sidecar or other unread file that may have one."""
    if filter_image_files([path]):
        if path.stat().st_size <= MAX_FILE_BYTES:
            path.write_bytes(remove_location(path.read_bytes()))
        else:  # The file is still reported as over the limit.
            with path.open("wb") as file:
                file.truncate(MAX_FILE_BYTES + 1)
    elif _LOCATION_FILE_NAME.fullmatch(path.name) or filetype.is_video(path) or _is_google_photos_sidecar(path):
        path.unlink()


def _is_google_photos_sidecar(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".json" and b'"photoTakenTime"' in file.read(4096)
