"""The rule for group ids, in splitting and in evaluation alike: equal keys denote one group, in any source."""

import re


def normalize_group_id(group_id: str) -> str:
    """Return a key for `group_id` that ignores case, leading zeros and a trailing `.0`."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", group_id.strip().casefold()).removesuffix(".0")
