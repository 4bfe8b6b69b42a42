import cv2
import numpy as np
import pytest

from plantkeras.sources import SourceOptions, build_manifest


@pytest.fixture
def write_images(tmp_path):
    """A function that writes a small JPEG under each of `names` in `directory`, and returns that directory."""
    jpeg = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1].tobytes()

    def write_files(names, directory="data"):
        for name in names:
            path = tmp_path / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(jpeg)
        return tmp_path / directory

    return write_files


@pytest.fixture
def read_rows(write_images):
    """A function that reads a table of `header` and `rows`, adding a path column and one image per row."""

    def read_table(header, rows, **options):
        root = write_images(f"n{index}.jpg" for index in range(len(rows)))
        lines = [f"path,{header}", *(f"n{index}.jpg,{row}" for index, row in enumerate(rows))]
        (root / "labels.csv").write_text("\n".join(lines))
        return build_manifest(root / "labels.csv", SourceOptions(**options))

    return read_table
