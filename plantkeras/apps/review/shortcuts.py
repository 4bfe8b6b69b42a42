"""The digit key of each class and grade. A name keeps its key and its index for the whole review."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from plantkeras.utils.files import write_json
from plantkeras.utils.text import strip_zero_decimal

type Shortcuts = dict[str, str]
"""The key of each name, or "" if it has none, in the order of the page's buttons."""

_DIGITS = tuple("1234567890")


def assign_shortcuts(shortcuts: Shortcuts, names: Iterable[str]) -> Shortcuts:
    """Return `shortcuts` followed by the new ones of `names`, each with a free key.

    On a scale of single digits, such as the grades 0 to 4, each is its own key. Another name on that scale takes the
    last free key, which a later digit is least likely to need.
    """
    shortcuts, new_names = dict(shortcuts), [name for name in dict.fromkeys(names) if name not in shortcuts]
    first_names = list(shortcuts)[:1] if shortcuts else new_names
    is_digit_scale = all(
        (digit := strip_zero_decimal(name)) in _DIGITS and shortcuts.get(name, digit) == digit for name in first_names
    )
    free_keys = [key for key in _DIGITS if key not in shortcuts.values()]
    for name in new_names:
        preferred_keys = [strip_zero_decimal(name), *sorted(free_keys, reverse=True)] if is_digit_scale else free_keys
        shortcuts[name] = next((key for key in preferred_keys if key in free_keys), "")
        free_keys = [key for key in free_keys if key != shortcuts[name]]
    return shortcuts


def read_shortcuts(table_path: Path) -> dict[str, Shortcuts]:
    """Return the stored `classes` and `grades` of the saved table. Without that table, the review begins anew."""
    try:
        text = _get_shortcuts_path(table_path).read_bytes() if table_path.exists() else "{}"
        return TypeAdapter(dict[str, Shortcuts]).validate_json(text)
    except OSError, ValidationError:
        return {}


def write_shortcuts(table_path: Path, shortcuts: dict[str, Shortcuts]) -> None:
    """Store the `classes` and `grades` in `shortcuts` beside the saved table."""
    write_json(_get_shortcuts_path(table_path), shortcuts)


def _get_shortcuts_path(table_path: Path) -> Path:
    return table_path.with_name(f".{table_path.name}.keys")
