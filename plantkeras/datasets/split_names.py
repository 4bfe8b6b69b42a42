"""Recognizes the names of the train, val and test splits."""

import re
from collections.abc import Iterable
from functools import lru_cache

from plantkeras.utils.text import make_match_key, normalize_header

_SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?)|(?P<test>test(?:ing)?|holdout))"
    r"(?:data|images?|imgs?|photos|set|split|dir)*"
)


@lru_cache(1024)
def parse_split_name(name: str) -> str:
    """Return the split that the directory or cell `name` denotes: 'val' for 'Validation_set', '' for 'rust'."""
    match = _SPLIT.fullmatch(normalize_header(name))
    return str(match.lastgroup) if match else ""


def parse_split_token(name: str) -> tuple[str, str]:
    """Return the rest of `name` and the split that one of its words denotes, as in `train_subset0` or `labelsTest`.

    The result is `(name, "")` if no word does, or several do.
    """
    if split := parse_split_name(name):
        return "", split
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    words = [word for word in re.finditer(r"[^\W\d_]+", spaced) if parse_split_name(word[0])]
    if len(words) != 1:
        return name, ""
    remainder = (spaced[: words[0].start()].strip("_-. "), spaced[words[0].end() :].strip("_-. "))
    return "_".join(filter(None, remainder)), parse_split_name(words[0][0])


def parse_prefixed_splits(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Return the (prefix, split) of each of `names` such as seg_train and seg_test, or train_v2 and test_v2.

    A prefix must occur with both train and another split, so starch_test alone is not a split.
    """
    names = list(names)
    tokens = {name: token for name in names if all(token := parse_split_token(name))}
    tokens |= {
        name: (name[: separator.start()], split)
        for name in names
        for separator in re.finditer(r"(?<=.)[\W_]+", name)
        if not parse_split_name(name) and (split := parse_split_name(name[separator.end() :]))
    }
    train_prefixes = {make_match_key(prefix) for prefix, split in tokens.values() if split == "train"}
    shared = train_prefixes & {make_match_key(prefix) for prefix, split in tokens.values() if split != "train"}
    return {name: token for name, token in tokens.items() if make_match_key(token[0]) in shared}
