"""Partitions indices into sets: by equal keys, or into the connected components of a graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence


def index_by_key[K: Hashable](keys: Iterable[K]) -> dict[K, list[int]]:
    """Return the indices at which each of `keys` occurs, in order of first occurrence."""
    indices = defaultdict(list)
    for index, key in enumerate(keys):
        indices[key].append(index)
    return dict(indices)


def find_components(count: int, links: Iterable[Sequence[int]], min_size: int = 2) -> list[list[int]]:
    """Return the sorted connected components, of at least `min_size` members, that `links` form in `range(count)`."""
    # Importing scipy.sparse.csgraph would take longer than this does on 54,000 images.
    sets = [[index] for index in range(count)]
    for first, *others in links:
        for other in others:
            smaller, larger = sorted((sets[first], sets[other]), key=len)
            if smaller is not larger:
                larger += smaller
                for index in smaller:
                    sets[index] = larger
    components = (members for index, members in enumerate(sets) if members[0] == index)
    return sorted(sorted(members) for members in components if len(members) >= min_size)
