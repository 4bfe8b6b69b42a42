"""The digit key of each class and grade. A name keeps its key and its index for the whole review."""

from collections.abc import Iterable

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
