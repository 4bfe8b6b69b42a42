"""Shot numbers in PlantVillage's file names. The images of one leaf have consecutive numbers."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

MAX_GAP = 16
"""The largest difference between consecutive shot numbers in one block."""
MAX_LEAF_SPAN = 32
"""The largest difference between the shot numbers of one leaf."""
MIN_BLOCK_LIMIT = 64
"""A block of up to this many shots is not cut for its size, since each cut may divide a leaf."""
MAX_BLOCK_FRACTION = 1 / 6
MIN_BLOCK_COUNT = 3
"""One for each split."""

_SHOT = re.compile(r"(.+?)[ _-]+(\d+)(\.\d+)?(?![^\W_])")


class Shot(NamedTuple):
    """`Com.G_TgS_FL 0690` is `Shot(("com", "g", "tgs", "fl"), 690, "")`, whatever its separators and suffixes."""

    series: tuple[str, ...]
    number: int
    fraction: str = ""


def tokenize_name(name: str) -> tuple[str, ...]:
    """Return the lowercase alphanumeric tokens of `name`."""
    return tuple(re.findall(r"[^\W_]+", name.lower()))


def parse_shot(code: str) -> Shot | None:
    """Parse the part of a file name after `___`, or a key of the leaf map. Return None if it has no number."""
    match = _SHOT.match(code)
    return Shot(tokenize_name(match[1]), int(match[2]), match[3] or "") if match else None


def partition_shots(splits: Mapping[Shot, str], links: Iterable[Sequence[Shot]] = ()) -> list[list[Shot]]:
    """Partition one class into blocks of consecutive shots: few enough to keep most leaves whole, and enough to split.

    Args:
        splits: Each shot's provided split, or an empty string.
        links: Sets of shots that are known to show one leaf. No cut falls between nearby members of a set.
    """
    shots = sorted(splits)
    follows_leaves = _is_split_clustered(shots, splits)
    uncuttable = {
        shot
        for members in links
        for first, last in pairwise(sorted(members))
        if first.series == last.series and last.number - first.number <= MAX_LEAF_SPAN
        for shot in shots[bisect_right(shots, first) : bisect_right(shots, last)]
    }
    blocks = [shots[:1]]
    for previous, shot in pairwise(shots):
        is_adjacent = shot in uncuttable or _are_adjacent(previous, shot)
        if not is_adjacent or (follows_leaves and splits[previous] != splits[shot]):
            blocks.append([])
        blocks[-1].append(shot)

    size_limit = max(MIN_BLOCK_LIMIT, MAX_BLOCK_FRACTION * len(shots))
    while True:
        largest = max(blocks, key=len)
        is_sufficient = len(largest) <= size_limit and (len(blocks) >= MIN_BLOCK_COUNT or all(splits.values()))
        if is_sufficient or not (index := _find_cut_index(largest, uncuttable)):
            return blocks
        blocks.remove(largest)
        blocks += [largest[:index], largest[index:]]


def _are_adjacent(previous: Shot, shot: Shot) -> bool:
    return previous.series == shot.series and shot.number - previous.number <= MAX_GAP


def _is_split_clustered(shots: Sequence[Shot], splits: Mapping[Shot, str]) -> bool:
    """Return whether the split changes between adjacent shots under half as often as a random split would."""
    changes = [splits[a] != splits[b] for a, b in pairwise(shots) if _are_adjacent(a, b)]
    random_rate = 1 - sum((count / len(shots)) ** 2 for count in Counter(splits.values()).values())
    return sum(changes) < random_rate * len(changes) / 2


def _find_cut_index(block: Sequence[Shot], uncuttable: Container[Shot]) -> int:
    """Return the index of the widest gap in the middle half of `block` that precedes no `uncuttable` shot, or 0."""
    middle = range(max(1, len(block) // 4), min(len(block), len(block) * 3 // 4 + 1))
    gaps = {index: block[index].number - block[index - 1].number for index in middle if block[index] not in uncuttable}
    return min(filter(gaps.get, gaps), key=lambda index: (-gaps[index], abs(2 * index - len(block))), default=0)
