import io

import pytest
from PIL import ExifTags, Image

from plantkeras.deduplication.views.bursts import Capture, find_bursts, read_capture


def encode_image(time, subseconds="", image_format="JPEG"):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif.update({ExifTags.Base.Make: "Acme", ExifTags.Base.Model: "One"})
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {ExifTags.Base.DateTimeOriginal: time, ExifTags.Base.SubsecTimeOriginal: subseconds}
    )
    Image.new("RGB", (8, 8)).save(buffer, image_format, exif=exif.tobytes())
    return buffer.getvalue()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_capture_has_camera_and_subseconds(image_format):
    assert read_capture(encode_image("1970:01:02 00:00:01", "250", image_format)) == ("Acme One", 86401.25)


@pytest.mark.parametrize("time", ["", "0000:00:00 00:00:00", "2000:01:01 00:00:12", "2026:06:01 00:00:00", "noon"])
def test_unset_or_malformed_time_is_ignored(time):
    assert read_capture(encode_image(time)) is None


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        pytest.param([0, 0, 0, 60, 60], [[0, 1, 2], [3, 4]], id="one_timestamp_per_leaf"),
        pytest.param([0, 2, 4, 60, 61], [[0, 1, 2], [3, 4]], id="isolated_sequences"),
        pytest.param([0, 0.1, 2, 2.1, 6, 6.1], [[0, 1], [2, 3], [4, 5]], id="consecutive_bursts"),
        pytest.param([0, 2, 5, 9, 11, 16, 19], [], id="new_leaf_every_few_seconds"),
        pytest.param(range(40), [], id="time_lapse"),
        pytest.param([0.25 * index for index in range(200)], [], id="long_chain"),
        pytest.param([5] * 11, [], id="stopped_clock"),
    ],
)
def test_bursts_are_short_isolated_sequences(timestamps, expected):
    assert find_bursts([Capture("", timestamp) for timestamp in timestamps], ["rust"] * len(timestamps)) == expected


def test_burst_requires_one_camera_and_one_label():
    assert find_bursts([Capture("a", 0), Capture("b", 0), None], ["rust"] * 3) == []
    assert find_bursts([Capture("a", 0)] * 3, ["rust", "rust", "scab"]) == []
