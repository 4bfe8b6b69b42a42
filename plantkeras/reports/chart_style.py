"""The shared matplotlib style, and the rendering of charts to SVG."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Concatenate

from matplotlib import style
from matplotlib.figure import Figure

from plantkeras.reports.html_pages import encode_data_uri
from plantkeras.utils.files import write_atomically

GREEN, ORANGE, GRAY = "#23694a", "#b3501a", "#8a968f"
MAX_LABEL_LENGTH = 52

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
    """A rendered chart."""

    svg: bytes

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


def format_axis_label(name: str) -> str:
    """Return `name` shortened to `MAX_LABEL_LENGTH`, without the characters that XML forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    half = MAX_LABEL_LENGTH // 2
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"
