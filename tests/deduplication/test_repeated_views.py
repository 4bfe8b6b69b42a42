import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from PIL import ExifTags, Image

from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.fingerprint_file import FORMAT_VERSION, read_fingerprints, write_fingerprints
from plantkeras.deduplication.grouping import find_related_sets, group_related_samples
from plantkeras.deduplication.scan import FingerprintIndex, scan_images
from plantkeras.deduplication.views.repeated_views import find_repeated_views
from plantkeras.deduplication.views.thumbnails import encode_thumbnail
from plantkeras.errors import InputError
from plantkeras.sources.synthetic import LABELS, draw_leaf


def simulate_view(pixels, degrees=0, crop=0.84, shift=0.03, gain=1.0, border=cv2.BORDER_CONSTANT):
    size = np.array(pixels.shape[1::-1])
    matrix = cv2.getRotationMatrix2D((size / 2).tolist(), degrees, 1)
    matrix[:, 2] += size * ((crop - 1) / 2 + shift)
    view = cv2.warpAffine(pixels, matrix, (size * crop).astype(int).tolist(), borderMode=border)
    return cv2.convertScaleAbs(view, alpha=gain)


def draw_texture(color, shape=(384, 384)):
    noise = np.random.default_rng(1).normal(1, 0.2, np.floor_divide(shape, 9))
    texture = cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (texture[..., None] * color).clip(0, 255).astype(np.uint8)


def compose_scene(leaf, background, side):
    """Paste the foreground of `leaf` at the center of `background`, between a green label and a ruler."""
    scene, small = background.copy(), cv2.resize(leaf, (side, side), interpolation=cv2.INTER_AREA)
    cv2.rectangle(scene, (30, 25), (200, 70), (90, 190, 110), -1)
    cv2.putText(scene, "TRIAL 27", (36, 58), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (20, 20, 20), 2)
    cv2.rectangle(scene, (30, 320), (350, 360), (230, 210, 90), -1)
    cv2.putText(scene, "1 2 3 4 5 6 7 8 9", (36, 350), cv2.FONT_HERSHEY_SIMPLEX, 1, (20, 20, 20), 2)
    window = slice(192 - side // 2, 192 + side // 2)
    np.copyto(scene[window, window], small, where=(small[..., 1].astype(int) - small[..., 2] > 25)[..., None])
    return scene


def find_view_sets(images):
    return find_repeated_views([encode_thumbnail(np.ascontiguousarray(pixels)) for pixels in images])


@pytest.fixture(scope="module")
def leaves():
    rng = np.random.default_rng(0)
    return [draw_leaf(label, rng) for label in LABELS * 3]


@pytest.fixture
def write_image(tmp_path):
    def write(name, pixels, exif=b"", label="rust", **fields):
        Image.fromarray(pixels).save(tmp_path / f"{name}.jpg", quality=90, exif=exif)
        return Sample(path=tmp_path / f"{name}.jpg", label=label, **fields)

    return write


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda pixels: simulate_view(pixels, 1, 0.98, 0), id="burst"),
        pytest.param(lambda pixels: simulate_view(pixels, crop=0.7), id="crop"),
        pytest.param(lambda pixels: simulate_view(pixels, 15, gain=0.7), id="tilt_and_exposure"),
        pytest.param(lambda pixels: simulate_view(pixels, 130, 1), id="rotation_with_black_corners"),
        pytest.param(lambda pixels: simulate_view(pixels, 70, border=cv2.BORDER_REFLECT)[:, ::-1], id="reflection"),
        pytest.param(lambda pixels: cv2.resize(simulate_view(pixels, 5), (1500, 1500)), id="enlargement"),
    ],
)
def test_views_are_grouped_with_their_own_leaf(leaves, transform):
    expected = [[index, index + len(leaves)] for index in range(len(leaves))]
    assert sorted(find_view_sets([*leaves, *map(transform, leaves)])) == expected


@pytest.fixture(params=["paper", "wood", "grass"])
def background(request):
    if request.param == "paper":
        return np.full((384, 384, 3), 235, np.uint8)
    return draw_texture((170, 120, 70) if request.param == "wood" else (70, 120, 50))


def test_shared_background_does_not_merge_small_leaves(leaves, write_image, background):
    images = [write_image(index, compose_scene(leaf, background, 80)) for index, leaf in enumerate(leaves)]
    manifest, fingerprints = scan_images(Manifest(images))
    assert find_related_sets(manifest.samples, fingerprints) == []


def test_shared_background_merges_views_but_not_different_leaves(leaves, write_image, background):
    scenes = [compose_scene(leaf, background, 180) for leaf in leaves]
    images = [*scenes, *(simulate_view(scene, 3, 0.95, 0.01) for scene in scenes)]
    manifest, fingerprints = scan_images(Manifest([write_image(index, pixels) for index, pixels in enumerate(images)]))
    assert find_related_sets(manifest.samples, fingerprints) == [
        [index, index + len(leaves)] for index in range(len(leaves))
    ]


def test_near_duplicates_exclude_different_leaves_on_one_background(leaves, write_image):
    scenes = [compose_scene(leaf, draw_texture((70, 120, 50)), 80) for leaf in leaves]
    manifest, fingerprints = scan_images(Manifest([write_image(index, pixels) for index, pixels in enumerate(scenes)]))
    assert fingerprints.sketch_matches
    assert len({sample.group for sample in group_related_samples(manifest, fingerprints).included_samples}) == len(
        leaves
    )


def test_different_leaves_with_aligned_veins_are_not_linked():
    rng = np.random.default_rng(7)
    assert find_view_sets(draw_leaf("healthy", rng) for _ in range(160)) == []


def test_many_views_of_one_leaf_form_one_set(leaves):
    views = [simulate_view(leaves[1], degrees, border=cv2.BORDER_REPLICATE) for degrees in range(0, 360, 6)]
    assert find_view_sets(views) == [list(range(60))]


@pytest.mark.parametrize(
    ("step", "name"), [(40, "{}x{}x0"), (100, "video{}_frame{}"), (140, "video{}_mp4-{}_jpg.rf.a1")]
)
def test_frames_of_each_panning_video_form_one_group(write_image, step, name):
    rows = np.split(draw_texture((140, 200, 90), (600, 1600)), 3)  # Enough contrast not to be a plain background.
    frames = [
        write_image(
            name.format(video, left // step), np.ascontiguousarray(row[:, left : left + 200]), source=str(video)
        )
        for video, row in enumerate(rows)
        for left in range(0, 1400, step)
    ]
    samples = group_related_samples(*scan_images(Manifest(frames))).samples
    assert len({(sample.source, sample.group) for sample in samples}) == len({sample.group for sample in samples}) == 3


def test_consecutive_images_of_different_leaves_on_a_shifted_background_are_not_linked(leaves, write_image, background):
    scenes = (compose_scene(leaf, np.roll(background, 120 * index, 1), 180) for index, leaf in enumerate(leaves))
    manifest, fingerprints = scan_images(Manifest([write_image(f"IMG_{n}", each) for n, each in enumerate(scenes)]))
    assert find_related_sets(manifest.samples, fingerprints) == []


@pytest.mark.parametrize("shape", [(1, 30), (40, 4000), (32, 32), (300, 300)])
def test_blank_and_narrow_images_are_not_linked(shape):
    assert find_view_sets(np.full((*shape, 3), level, np.uint8) for level in (0, 120, 255)) == []


def test_groups_do_not_depend_on_image_order(leaves, write_image):
    images = [write_image(index, simulate_view(leaves[index // 3], 9 * index)) for index in range(12)]
    forward, backward = (
        group_related_samples(*scan_images(Manifest(order))).samples for order in (images, images[::-1])
    )
    assert forward == backward[::-1]
    assert len({sample.group for sample in forward}) == 4


def test_views_with_different_labels_are_grouped_not_excluded(leaves, write_image):
    images = [write_image("a", leaves[1], label="healthy"), write_image("b", simulate_view(leaves[1], 10))]
    first, second = group_related_samples(*scan_images(Manifest(images))).included_samples
    assert first.group == second.group


def test_view_in_later_split_is_excluded(leaves, write_image):
    images = [write_image("a", leaves[1], split="test"), write_image("b", simulate_view(leaves[1], 10), split="train")]
    assert [sample.split for sample in group_related_samples(*scan_images(Manifest(images))).included_samples] == [
        "train"
    ]


def test_grouping_without_repeated_views_links_only_duplicates(leaves, write_image):
    images = [
        write_image("a", leaves[1]),
        write_image("b", np.rot90(leaves[1])),
        write_image("c", simulate_view(leaves[1], 10)),
        write_image("IMG_1_BURST001", leaves[2]),
        write_image("IMG_1_BURST002", leaves[3]),
    ]
    manifest, fingerprints = scan_images(Manifest(images))
    for repeated_views, expected in ((False, 4), (True, 2)):
        grouped = group_related_samples(manifest, fingerprints, repeated_views=repeated_views)
        assert len({sample.group for sample in grouped.included_samples}) == expected


def test_stored_fingerprints_link_deleted_images(leaves, write_image, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Example Author"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:06:01 10:15:00"
    earlier, fingerprints = scan_images(
        Manifest([write_image(f"old{n}", leaves[n], exif if n == 2 else b"") for n in range(4)])
    )
    path = tmp_path / "fingerprints"
    write_fingerprints(path, fingerprints)
    content = path.read_bytes()
    write_fingerprints(path, dict(reversed(fingerprints.items())))
    assert path.read_bytes() == content
    assert len(content) < 6000 * len(fingerprints)
    assert b"Example Author" not in zlib.decompress(content)

    later = [
        write_image("duplicate", cv2.resize(leaves[0], (256, 100))),
        write_image("view", simulate_view(leaves[1], 20)),
        write_image("same second", leaves[5], exif),
    ]
    new, new_fingerprints = scan_images(Manifest(later))
    moved = [replace(sample, path=Path("missing", sample.path.name)) for sample in earlier.samples]
    assert find_related_sets([*moved, *new.samples], FingerprintIndex(read_fingerprints(path) | new_fingerprints)) == [
        [0, 4],
        [1, 5],
        [2, 6],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "corrupt"),
        (zlib.compress(b"text"), "corrupt"),
        (zlib.compress(msgspec.msgpack.encode([FORMAT_VERSION, {"a": [1]}])), "corrupt"),
        (zlib.compress(msgspec.msgpack.encode([FORMAT_VERSION + 1, 0])), "Upgrade"),
    ],
)
def test_invalid_fingerprint_file_raises_input_error(tmp_path, content, message):
    (tmp_path / "fingerprints").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_fingerprints(tmp_path / "fingerprints")
