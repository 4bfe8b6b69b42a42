"""The shared matplotlib style, and the rendering of charts to SVG."""

import io
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import batched
from pathlib import Path
from typing import Concatenate

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from plantkeras.reports.html_pages import encode_data_uri
from plantkeras.utils.files import write_atomically

GREEN, ORANGE, GRAY = "#23694a", "#b3501a", "#8a968f"
MAX_LABEL_LENGTH = 40
NARROW_WIDTH = 3.6
"""The width in inches of a chart whose text is legible on a phone."""

_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Automatic title placement is slow.
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.fonttype": "none",  # The viewer draws the text, in any script, and it stays editable.
    "svg.hashsalt": "plantkeras",
}


@dataclass(frozen=True)
class Chart:
    """A rendered chart, and if it is too wide for a phone, a `narrow` version of it."""

    svg: bytes
    narrow: Chart | None = None

    @property
    def uri(self) -> str:
        return encode_data_uri(self.svg, "image/svg+xml")

    def save(self, directory: Path, name: str) -> None:
        """Write `name`.svg to `directory`, creating the directory."""
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(directory / f"{name}.svg") as partial:
            partial.write_bytes(self.svg)


def chart[**P](draw: Callable[Concatenate[Figure, P], None]) -> Callable[P, Chart]:
    """Decorate `draw`, which draws on the figure in its first argument, to create that figure and return a `Chart`."""

    @wraps(draw)
    def render_chart(*args: P.args, **kwargs: P.kwargs) -> Chart:
        svg = io.BytesIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure()
            draw(figure, *args, **kwargs)
            figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
        return Chart(svg.getvalue())

    return render_chart


def responsive_chart[**P](draw: Callable[Concatenate[Figure, bool, P], None]) -> Callable[P, Chart]:
    """Like `chart`, for a `draw` whose second argument is whether the figure must fit `NARROW_WIDTH`."""
    render_chart = chart(draw)

    @wraps(draw)
    def render_versions(*args: P.args, **kwargs: P.kwargs) -> Chart:
        return Chart(render_chart(False, *args, **kwargs).svg, narrow=render_chart(True, *args, **kwargs))

    return render_versions


def format_axis_label(name: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `name` shortened to `max_length`, without the characters that XML forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[: half - 1]}…{text[-half:]}"


def format_narrow_label(name: str, line_length: int = 15) -> str:
    """Return `format_axis_label` of `name`, on up to two lines of `line_length` characters."""
    text = format_axis_label(name, 2 * line_length)
    lines = textwrap.wrap(text, line_length)
    return "\n".join(lines if len(lines) <= 2 else map("".join, batched(text, line_length, strict=False)))


def add_percent_axes(figure: Figure, xlabel: str, ylabel: str) -> Axes:
    figure.set_size_inches(NARROW_WIDTH, 3.1)
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def set_accuracy_limits(axes: Axes) -> None:
    """Set the y limits of `axes` from just below the lowest value to just above 100%."""
    bottom = max(0, min(0.95, axes.dataLim.y0 - 0.02))
    axes.set_ylim(bottom, 1 + (1 - bottom) / 50)
