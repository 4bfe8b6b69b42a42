"""Split inference from the names of label files and source directories, such as `train.csv`."""

import re
from collections.abc import Sequence
from pathlib import Path

from plantkeras.datasets.split_names import parse_prefixed_splits, parse_split_name, parse_split_token
from plantkeras.errors import InputError
from plantkeras.utils.text import normalize_header, quote_names

_GENERIC_AFFIX = re.compile(
    r"(labels?|annotations?|annot?|classes|metadata|meta|lists?|files?|data|set|split|gt|reviewed|\d)*"
)
_FOLD = re.compile(r"(?<![a-z])(?:k?fold|subset|split|cv)[\W_]*(\d+)", re.IGNORECASE)


def infer_splits(paths: Sequence[Path]) -> list[str]:
    """Infer the split of each of `paths`, which are read together, from its name or its parent's, or else give "".

    All are "" unless there is a training split and another, or a single unnamed path beside files such as `test.csv`.
    """
    stems = [path.stem for path in paths]
    tokens = [parse_split_token(stem) for stem in stems]
    paired = {name: split for name, (_, split) in parse_prefixed_splits(stems).items()}
    generic = [split if _GENERIC_AFFIX.fullmatch(normalize_header(affix)) else "" for affix, split in tokens]
    # lab_train.csv beside field_test.csv is a pair. starch_test.csv beside train.csv is not.
    is_free_form = not paired and "train" not in generic
    splits = [
        paired.get(path.stem)
        or generic_split
        or parse_split_name(path.parent.name)
        or (split if is_free_form or normalize_header(path.stem).startswith(split) else "")
        for path, generic_split, (_, split) in zip(paths, generic, tokens, strict=True)
    ]
    if "train" in splits and len(set(splits) - {""}) > 1:
        return splits
    has_held_out_files = "train" not in splits and generic.count("") == 1 and all(path.suffix for path in paths)
    return generic if has_held_out_files else [""] * len(paths)


def require_single_fold(paths: Sequence[Path]) -> None:
    """Reject `paths`, each one split, of several cross-validation folds, whose training and test images overlap."""
    matches = {path: _FOLD.search(path.stem) or _FOLD.search(path.parent.name) for path in paths}
    folds = {int(match[1]): path for path, match in matches.items() if match}
    if len(folds) > 1:
        raise InputError(
            f"{quote_names(folds.values(), 3)} belong to {len(folds)} different folds, whose splits overlap. "
            "Give the train, val and test files of one fold as the sources."
        )
