"""Self-contained HTML pages: Jinja templates with escaping, path shortening and inline thumbnails."""

import base64
import html
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import jinja2

from plantkeras.datasets.integrity import read_sample_bytes
from plantkeras.datasets.manifest import Sample
from plantkeras.errors import ImageDecodeError
from plantkeras.evaluation.intervals import CONFIDENCE_LEVEL
from plantkeras.images.codec import RGBImage, decode_image, resize_image
from plantkeras.predictions import format_confidence
from plantkeras.reports import text
from plantkeras.reports.paths import PathShortener
from plantkeras.utils.files import write_atomically
from plantkeras.utils.text import format_count, make_printable

THUMBNAIL_SIDE = 224


def render_template(template_name: str, **context: Any) -> str:
    """Render `template_name` with `context`, as text that can always be encoded as UTF-8.

    The paths in any text are shortened by `context["paths"]`, a `PathShortener`.
    """
    return make_printable(_get_environment().get_template(template_name).render({"paths": PathShortener()} | context))


def write_page(path: Path, template_name: str, **context: Any) -> None:
    """Write the result of `render_template` to `path` atomically, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as partial:
        partial.write_text(render_template(template_name, **context), encoding="utf-8")


def wrap_in_iframe(page: Path) -> str:
    """Return the HTML file `page` in a sandboxed iframe, which isolates its styles from a notebook's."""
    content = html.escape(page.read_text(encoding="utf-8"))
    return f'<iframe srcdoc="{content}" sandbox style="width: 100%; height: 45rem; border: 0"></iframe>'


def encode_data_uri(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URI of `media_type`."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_thumbnail_uri(pixels: RGBImage, side: int = THUMBNAIL_SIDE) -> str:
    """Return a JPEG data URI of `pixels`, with a height and width of at most `side`."""
    _, jpeg = cv2.imencode(".jpg", downscale_image(pixels, side)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return encode_data_uri(jpeg.tobytes(), "image/jpeg")


def encode_sample_thumbnail(sample: Sample, side: int = THUMBNAIL_SIDE) -> str:
    """Return `encode_thumbnail_uri` of the image of `sample`, or an empty string if it cannot be read."""
    try:
        return encode_thumbnail_uri(decode_image(read_sample_bytes(sample), min_side=side), side)
    except ImageDecodeError, OSError:
        return ""


def downscale_image(pixels: RGBImage, side: int) -> RGBImage:
    """Return `pixels` with the same aspect ratio, and a height and width of at most `side`."""
    height, width = pixels.shape[:2]
    scale = min(1, side / max(height, width))
    return resize_image(pixels, max(1, round(height * scale)), max(1, round(width * scale)))


@jinja2.pass_context
def _shorten_paths(context: jinja2.runtime.Context, value: object) -> object:
    """Shorten the paths in a `value` that a template prints. Markup comes from a macro, and is already shortened."""
    if isinstance(value, Path):
        return context["paths"].shorten_path(value)
    if isinstance(value, str) and not hasattr(value, "__html__") and not value.startswith("data:image/"):
        return context["paths"].shorten_text(value)
    return value


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader("plantkeras", each) for each in ("reports/templates", "heads")]
        ),
        autoescape=True,
        finalize=_shorten_paths,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_count=format_count,
        format_confidence=format_confidence,
        format_percent=text.format_percent,
        format_interval=text.format_interval,
        format_score=text.format_score,
    )
    environment.globals.update(confidence_level=f"{CONFIDENCE_LEVEL:.0%}")
    return environment
