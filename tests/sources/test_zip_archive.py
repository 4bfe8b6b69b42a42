import shutil
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from plantkeras.errors import InputError
from plantkeras.sources import build_manifest
from plantkeras.sources.directories import zip_archive


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_zip_is_read_like_its_directory(write_images, tmp_path):
    directory = write_images(["w/train/a/1.jpg", "w/test/é/1.jpg", "__MACOSX/w/._1.jpg"])
    samples = build_manifest(shutil.make_archive(str(tmp_path / "leaves"), "zip", directory)).samples
    assert [(sample.label, sample.split) for sample in samples] == [("é", "test"), ("a", "train")]
    assert samples[0].path.read_bytes() == (directory / "w/test/é/1.jpg").read_bytes()


def test_zip_is_extracted_once_per_content(tmp_path):
    def extract_image(content):
        return build_manifest(write_zip(tmp_path / "a.zip", {"a/1.jpg": content})).samples[0].path

    inode = extract_image("one").stat().st_ino
    assert extract_image("two").read_text() == "two"
    assert extract_image("one").stat().st_ino == inode


def test_extract_zip_normalizes_member_names(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"w\\": "", "w\\a\\1.jpg": "1", "w/XX/1.jpg": "2"})
    path.write_bytes(path.read_bytes().replace(b"/XX/", "/é/".encode()))
    assert build_manifest(path).classes == ["a", "é"]


@pytest.mark.parametrize("name", ["../out.jpg", "a/../../out.jpg", "..\\out.jpg", "{tmp}/out.jpg"])
def test_extract_zip_rejects_path_traversal(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="points outside"):
        build_manifest(write_zip(tmp_path / "a.zip", {"a/1.jpg": "1", name.format(tmp=tmp_path): "2"}))
    assert not list(tmp_path.rglob("*.jpg"))


def test_open_zip_rejects_high_compression_ratio(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(zip_archive, "_ALWAYS_ALLOWED_BYTES", 1000)
    with pytest.raises(InputError, match="would unpack to 1 MB"):
        build_manifest(write_zip(tmp_path / "a.zip", {"a/1.jpg": bytes(10**6)}))
    assert not list(tmp_path.rglob("*.jpg"))


def test_open_zip_rejects_truncated_archive(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"a/1.jpg": "1"})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be unpacked"):
        build_manifest(path)
