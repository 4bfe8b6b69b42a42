"""PlantVillage metadata from file names: the leaf that each image shows, and its segmented image."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from plantkeras.datasets.manifest import SPLITS, Manifest, Sample
from plantkeras.deduplication.grouping import find_related_sets
from plantkeras.deduplication.index_sets import index_by_key
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.images.discovery import list_files, make_absolute
from plantkeras.sources.plantvillage.shots import Shot, parse_shot, partition_shots, tokenize_name
from plantkeras.utils.files import get_cache_directory, read_json
from plantkeras.utils.text import format_count

COLOR, SEGMENTED = "color", "segmented"
LEAF_MAP = "leaf-map.json"
LEAF_SEPARATOR = ":::"  # A leaf is "Apple___Apple_scab:::79.0".
BLOCK_SEPARATOR = f"{LEAF_SEPARATOR}shots "  # A block of shots is "frec_scab:::shots 2907-2953".
LOCATION_VARIABLE = "PLANTKERAS_PLANTVILLAGE"

_SEGMENTED_SUFFIX = "_final_masked"
# Corn rust is the only class whose file names have no UUID.
_FILE_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}___|^RS_Rust[ _-]\d{4}", re.IGNORECASE)
_CROPS = "apple blueberry cherry corn grape orange peach pepper potato raspberry soybean squash strawberry tomato"


def parse_crop(name: str) -> str:
    """Return the crop in the class or crop `name`: 'Corn' for 'Corn_(maize)___healthy' and for 'corn'."""
    return re.split(r"[\W_]", name.strip())[0].capitalize()


def assign_leaf_groups(manifest: Manifest, source_paths: Iterable[Path] = ()) -> Manifest:
    """Group the ungrouped samples with PlantVillage's names or layout: by the leaf map, or else by shot number.

    The map may also be beside or above `source_paths`, such as archives. A note counts the images that no map lists.
    """
    samples, messages = list(manifest.samples), list(manifest.messages)
    ungrouped = {
        directory: matches
        for directory, indices in _index_by_directory(samples).items()
        if (matches := _select_plantvillage(samples, directory, [i for i in indices if not samples[i].group]))
    }
    if not ungrouped:
        return manifest
    default_file = _find_leaf_map([*ungrouped, *source_paths]) or _find_installed_leaf_map()
    load_map = cache(_LeafMap)
    for directory, indices in ungrouped.items():
        if map_file := _find_leaf_map([directory]) or default_file:
            leaves = load_map(map_file).find_leaves(directory, [_get_code(samples[i].path) for i in indices])
            for index, leaf in zip(indices, leaves, strict=True):
                samples[index] = replace(samples[index], group=leaf)

    if unmapped := [index for indices in ungrouped.values() for index in indices if not samples[index].group]:
        for index, block in zip(unmapped, _name_blocks([samples[index] for index in unmapped]), strict=True):
            samples[index] = replace(samples[index], group=block)
        cause = f"{LEAF_MAP} has no entry" if default_file else f"No {LEAF_MAP} was found"
        advice = "" if default_file else f" Put the map beside the images, or set {LOCATION_VARIABLE} to a checkout."
        messages.append(
            f"{cause} for {format_count(len(unmapped), 'PlantVillage image')}. Consecutive shot numbers are grouped "
            f"instead, so a few images of one leaf may span two splits.{advice}"
        )
    return Manifest(samples, messages)


def realign_blocks(manifest: Manifest, fingerprints: FingerprintIndex) -> Manifest:
    """Partition the shots into blocks again, so that no cut divides the repeated views that `fingerprints` show.

    `group_related_samples`, which must run later, would merge the blocks on both sides of a cut, which can leave too
    few groups to split. Samples with a split or in prepared records are unchanged.
    """
    samples = [s for s in manifest.included_samples if BLOCK_SEPARATOR in s.group and not (s.split or s.byte_range)]
    if not samples:
        return manifest
    names = dict(zip(samples, _name_blocks(samples, find_related_sets(samples, fingerprints)), strict=True))
    return replace(manifest, samples=[replace(each, group=names.get(each) or each.group) for each in manifest.samples])


def regroup_leaves(samples: Sequence[Sample]) -> list[str]:
    """Return the leaf or block of each PlantVillage image, as if all `samples` came from one source."""
    ungrouped = [replace(sample, group="", byte_range=None) for sample in samples]
    return [sample.group for sample in assign_leaf_groups(Manifest(ungrouped)).samples]


def _select_plantvillage(samples: Sequence[Sample], directory: Path, indices: list[int]) -> list[int]:
    """Return the `indices` whose `samples` have PlantVillage's names, or all if `directory` is in its repository."""
    if directory.parent.parent.name == "raw" and ("___" in directory.name or _find_leaf_map([directory])):
        return indices
    return [index for index in indices if _FILE_NAME.search(samples[index].path.name)]


def _find_leaf_map(paths: Iterable[Path]) -> Path | None:
    candidates = (directory / LEAF_MAP for path in paths for directory in (path, *path.parents))
    return next(filter(os.path.isfile, candidates), None)


def _find_installed_leaf_map() -> Path | None:
    """Return the leaf map of the local checkout that `LOCATION_VARIABLE` names, or of a download in the cache."""
    roots = [make_absolute(Path(os.environ[LOCATION_VARIABLE]))] if os.environ.get(LOCATION_VARIABLE) else []
    with suppress(OSError):  # A read-only cache that does not exist yet holds no map.
        roots += sorted(get_cache_directory("sources").glob("plantvillage-*"))
    return next(filter(os.path.isfile, (root / LEAF_MAP for root in roots)), None)


class _LeafMap:
    """The leaves that a leaf-map.json lists for each file name code."""

    def __init__(self, path: Path) -> None:
        self._by_code: dict[str, list[str]] = read_json(path)
        self._by_shot: defaultdict[Shot | None, list[str]] = defaultdict(list)
        for code, leaves in self._by_code.items():
            self._by_shot[parse_shot(code)] += leaves

    def find_leaves(self, directory: Path, codes: Sequence[str]) -> list[str]:
        """Return the leaf of each of the `codes` in one directory, or an empty string.

        A code can recur in several classes, the map renames some classes (black rot is 'Frogeye Spot'), and users
        rename directories. The directory's own class wins, and then the class that lists most of its codes.
        """
        crops = set(_CROPS.split()).intersection(tokenize_name(directory.name))

        @cache
        def is_compatible(class_name: str) -> bool:
            is_same_crop = not crops or parse_crop(class_name).lower() in crops
            return class_name == directory.name or (is_same_crop and not (directory.parent / class_name).is_dir())

        candidates = [[leaf for leaf in self._get_leaves(c) if is_compatible(_get_class_name(leaf))] for c in codes]
        counts = Counter(_get_class_name(leaf) for leaves in candidates for leaf in leaves)
        counts[directory.name] += counts.total()
        return [max(reversed(each), key=lambda leaf: counts[_get_class_name(leaf)], default="") for each in candidates]

    def _get_leaves(self, code: str) -> list[str]:
        if (leaves := self._by_code.get(code.lower())) or not (shot := parse_shot(code)):
            return leaves or []
        if leaves := self._by_shot.get(shot):
            return leaves
        # A key may omit the abbreviation of its class: Target Spot's "Com.G_TgS_FL 9844" is "com.g_fl 9844".
        return [
            leaf
            for index, token in enumerate(shot.series)
            for leaf in self._by_shot.get(shot._replace(series=shot.series[:index] + shot.series[index + 1 :]), [])
            if re.search(".*".join(token), _get_class_name(leaf).lower())
        ]


def _get_class_name(leaf: str) -> str:
    return leaf.partition(LEAF_SEPARATOR)[0]


def _name_blocks(samples: Sequence[Sample], links: Iterable[Sequence[int]] = ()) -> list[str]:
    """Return the name of each image's block of consecutive shots, or an empty string if it has no shot number."""
    shots = [parse_shot(_get_code(sample.path)) for sample in samples]
    splits: defaultdict[str, dict[Shot, str]] = defaultdict(dict)
    for sample, shot in zip(samples, shots, strict=True):
        if shot:
            earlier_split = splits[sample.label].get(shot, sample.split)
            splits[sample.label][shot] = min(earlier_split, sample.split, key=(*SPLITS, "").index)
    linked_shots = defaultdict(list)
    for members in links:
        linked_shots[samples[members[0]].label].append([shot for index in members if (shot := shots[index])])
    names: dict[tuple[str, Shot | None], str] = {
        (label, shot): f"{'_'.join(shot.series)}{BLOCK_SEPARATOR}{block[0].number}-{block[-1].number}"
        for label in splits
        for block in partition_shots(splits[label], linked_shots[label])
        for shot in block
    }
    return [names.get((sample.label, shot), "") for sample, shot in zip(samples, shots, strict=True)]


def attach_masks(manifest: Manifest) -> Manifest:
    """Set `mask_path` for each sample of `manifest` in `color/CLASS` that has an image in `segmented/CLASS`."""
    samples = list(manifest.samples)
    for directory, indices in _index_by_directory(samples).items():
        if directory.parent.name == COLOR and (masks := directory.parents[1] / SEGMENTED / directory.name).is_dir():
            files = list_files(masks)
            by_stem = {_get_stem(path): path for path in files}
            by_code = {_get_code(path): path for path in files}  # Corn rust's color images have no UUID.
            for index in indices:
                stem = _get_stem(samples[index].path)
                samples[index] = replace(samples[index], mask_path=by_stem.get(stem) or by_code.get(stem))
    return replace(manifest, samples=samples)


def _index_by_directory(samples: list[Sample]) -> dict[Path, list[int]]:
    """Return the indices of the included `samples` in each directory, omitting those in prepared records."""
    indices = index_by_key(None if each.excluded or each.byte_range else each.path.parts[:-1] for each in samples)
    return {Path(*parts): values for parts, values in indices.items() if parts is not None}


def _get_stem(path: Path) -> str:
    return path.stem.removesuffix(_SEGMENTED_SUFFIX)


def _get_code(path: Path) -> str:
    """Return the part of the file name after the UUID, such as `FREC_Scab 3001`."""
    return _get_stem(path).rpartition("___")[2].strip()
