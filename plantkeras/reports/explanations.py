"""The results of `explain`: saliency maps rendered as images, and the HTML page that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from plantkeras.images.codec import RGBImage
from plantkeras.predictions import Prediction
from plantkeras.reports.html_pages import render_template, write_page
from plantkeras.reports.paths import PathShortener
from plantkeras.utils.text import make_printable

LEGENDS = {
    "gradcam": "Grad-CAM. Red and yellow mark the regions that contribute most to the prediction. "
    "Each map has its own scale, so every image has a hottest region.",
    "guided": "Guided backpropagation. Pixels that differ from gray mark the fine detail that the network responds to.",
    "deconv": "Deconvolution. Pixels that differ from gray show the patterns that activate the network.",
}
LESIONS_SUBJECT = "leaf and lesions"


@dataclass(frozen=True)
class Explanation:
    """One saliency map of an image.

    Attributes:
        diagnosis: The prediction that is explained.
        file: The rendered saliency map, if it was written.
        previews: Thumbnails of the image and its saliency map, as data URIs. Only the first if nothing was
            predicted that a map could locate, and empty if the image cannot be read.
        subject: The label that the map is for, `severity` or `LESIONS_SUBJECT`. Empty for a single label.
    """

    diagnosis: Prediction
    file: Path | None = None
    previews: tuple[str, ...] = field(default=(), repr=False)
    subject: str = ""

    def describe_missing_map(self) -> str:
        """Return why a readable image has no map, or "" if it has one. The lowest grade may denote mild symptoms."""
        if len(self.previews) != 1:
            return ""
        return "the lowest grade is predicted" if self.diagnosis.labels is None else "no symptom is predicted"

    def __str__(self) -> str:
        outcome = f" (no map: {reason})" if (reason := self.describe_missing_map()) else ""
        return make_printable(f"{self.diagnosis} -> {self.file}" if self.file else f"{self.diagnosis}{outcome}")


@dataclass(frozen=True)
class Explanations:
    """The result of `explain`: its `method`, an `Explanation` for each map, and what `ok` does not promise."""

    method: str
    photos: list[Explanation]
    status_limits: Sequence[str] = ()

    @property
    def failed(self) -> bool:
        """Whether any image could not be read."""
        return not all(explanation.previews for explanation in self.photos)

    def __str__(self) -> str:
        return "\n".join(map(str, self.photos))

    def _repr_html_(self) -> str:
        return render_template("explanations.html", **self._build_context())

    def save(self, directory: Path) -> None:
        """Write explanations.html in `directory`."""
        page = "explanations.html"
        write_page(directory / page, "base.html", title="What the model looks at", part=page, **self._build_context())

    def _build_context(self) -> dict[str, object]:
        has_saliency = any(len(each.previews) > 1 and each.subject != LESIONS_SUBJECT for each in self.photos)
        return {
            "images": [list(members) for _, members in groupby(self.photos, lambda each: id(each.diagnosis))],
            "legend": LEGENDS[self.method] if has_saliency else "",
            "paths": PathShortener.from_paths(filter(None, (each.diagnosis.path for each in self.photos))),
            "status_limits": self.status_limits,
            "lesions_subject": LESIONS_SUBJECT,
        }


def render_heat_map(image: RGBImage, heat_map: NDArray[np.floating]) -> RGBImage:
    """Overlay `heat_map`, shape (height, width) from 0 to 1, on `image`. It is transparent where it is 0."""
    heat_map = _resize_to_image(heat_map, image)
    colors = cv2.applyColorMap((heat_map * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    opacity = 0.6 * np.minimum(3 * heat_map, 1)[..., np.newaxis]
    return np.asarray(image * (1 - opacity) + colors * opacity, np.uint8)


def render_gradients(image: RGBImage, gradients: NDArray[np.floating]) -> RGBImage:
    """Render `gradients`, shape (height, width, 3), around mid-gray at the size of `image`. Outliers are clipped."""
    scale = np.quantile(abs(gradients), 0.995) or 1
    return np.asarray(128 + 127 * _resize_to_image(gradients / scale, image).clip(-1, 1), np.uint8)


def _resize_to_image(saliency: NDArray[np.floating], image: RGBImage) -> NDArray[np.float32]:
    """Resize `saliency` from the model's input shape to the shape of `image`."""
    return np.asarray(cv2.resize(saliency, (image.shape[1], image.shape[0])), np.float32)
