"""The `plantvillage` source: a local checkout, or a download of the required class directories with git."""

import os
import re
import shutil
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.errors import InputError, make_unknown_name_error
from plantkeras.images.discovery import filter_image_files, is_ignored_file, list_files, make_absolute
from plantkeras.sources.plantvillage import partial_clone
from plantkeras.sources.plantvillage.leaf_map import COLOR, LEAF_MAP, LOCATION_VARIABLE, SEGMENTED, parse_crop
from plantkeras.utils.cache import compute_digest, ensure_cache_entry, lock_cache_entry
from plantkeras.utils.console import log_info
from plantkeras.utils.files import PARTIAL_PREFIX, read_json, write_json

UPSTREAM = "https://github.com/spMohanty/PlantVillage-Dataset"
PINNED_COMMIT = "40789680ba2e6382608dba47b397688fcbd0d04a"

_CONTENTS_FILE = "contents.json"
_CLASS_DIRECTORY = re.compile(rf"raw/({COLOR}|{SEGMENTED})/\w[^/]*")


def read_plantvillage(crops: str = "", *, segmented: bool = False) -> Manifest:
    """List the color images of `crops`, such as "Apple,Grape", or else of all, without groups or splits.

    Those that are missing from the cache are downloaded, with their `segmented` images if requested.
    """
    location = os.environ.get(LOCATION_VARIABLE) or UPSTREAM
    if is_checkout(root := make_absolute(Path(location))):
        return read_checkout(root, crops)
    try:
        return _download_crops(str(root) if root.exists() else location, crops, segmented)
    except partial_clone.GitError as error:
        redacted = re.sub(r"//[^/]*@", "//", location)  # Remove credentials.
        raise InputError(
            f"cannot fetch PlantVillage from {redacted} ({error}). Check git and the network, or set "
            f"{LOCATION_VARIABLE} to a local checkout (the directory with raw/color) or another git URL."
        ) from error


def is_checkout(directory: Path) -> bool:
    """Return whether `directory` has the layout of the PlantVillage repository."""
    return (directory / "raw" / COLOR).is_dir()


def read_checkout(root: Path, crops: str = "") -> Manifest:
    """Return a sample for each color image of `crops`, or else of all, in the checkout at `root`."""
    color = root / "raw" / COLOR
    classes = sorted(path.name for path in color.iterdir() if path.is_dir() and not is_ignored_file(path.name))
    images = {name: filter_image_files(list_files(color / name)) for name in _select_classes(classes, crops)}
    return Manifest([Sample(path=path, label=name) for name, paths in images.items() for path in paths])


def _select_classes(classes: list[str], crops: str) -> list[str]:
    """Return the `classes` that belong to the comma-separated `crops`, or all if `crops` is empty."""
    known = set(map(parse_crop, classes))
    # Commas separate crops, except the one in "Pepper,_bell".
    requested = {parse_crop(crop) or crop for crop in re.split(r",(?!_)", crops)} if crops else known
    if unknown := requested - known:
        raise make_unknown_name_error("PlantVillage crop", min(unknown), known)
    return [name for name in classes if parse_crop(name) in requested]


def _download_crops(url: str, crops: str, segmented: bool) -> Manifest:
    """Fetch the missing directories of `crops` into the cache, and list their images."""
    root = ensure_cache_entry(f"plantvillage-{compute_digest((url, PINNED_COMMIT))}", partial(_init_checkout, url))
    contents = read_json(root / _CONTENTS_FILE)
    directories = [Path(directory) for directory in contents["folders"]]
    classes = _select_classes([path.name for path in directories if path.parent.name == COLOR], crops)
    views = (COLOR, SEGMENTED) if segmented else (COLOR,)
    requested = [path for path in directories if path.parent.name in views and path.name in classes]
    if not all((root / path).is_dir() for path in requested):
        with lock_cache_entry(root):
            _fetch_directories(root, [path for path in requested if not (root / path).is_dir()])
    unpinned = f"This PlantVillage lacks the pinned commit, so its HEAD ({contents['commit'][:12]}) is used."
    return Manifest(read_checkout(root, crops).samples, [] if contents["commit"] == PINNED_COMMIT else [unpinned])


def _init_checkout(url: str, root: Path) -> None:
    """Fetch the directory listing and the leaf map into `root`. A mirror without the pinned commit uses HEAD."""
    log_info("Fetching PlantVillage's file list and leaf map")
    partial_clone.init_repository(root, url)
    try:
        commit = partial_clone.fetch_commit(root, PINNED_COMMIT)
    except partial_clone.MissingRevisionError:
        if url == UPSTREAM:
            raise
        commit = partial_clone.fetch_commit(root, "HEAD")
    directories = list(filter(_CLASS_DIRECTORY.fullmatch, partial_clone.list_directories(root)))
    if not directories:
        raise partial_clone.GitError("it has no class directories in raw/color")
    partial_clone.fetch_files(root, [LEAF_MAP])
    write_json(root / _CONTENTS_FILE, {"commit": commit, "folders": directories})


def _fetch_directories(root: Path, directories: list[Path]) -> None:
    """Fetch `directories` one crop at a time in a temporary repository, so that none is left incomplete in `root`."""
    for crop, batch in groupby(directories, key=lambda directory: parse_crop(directory.name)):
        names = [directory.as_posix() for directory in batch]
        log_info(f"Fetching PlantVillage's {crop} images into {root}")
        with TemporaryDirectory(f"-{root.name}", PARTIAL_PREFIX, root.parent) as temporary:
            shutil.copytree(root / ".git", Path(temporary, ".git"))
            partial_clone.fetch_files(Path(temporary), names)
            for name in names:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                Path(temporary, name).rename(root / name)
