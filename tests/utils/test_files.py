import os

import pytest

from plantkeras.utils.files import get_cache_directory, write_atomically


def test_write_atomically_leaves_only_previous_file_on_failure(tmp_path):
    target = tmp_path / "table.csv"
    target.write_text("complete")
    with pytest.raises(KeyboardInterrupt), write_atomically(target) as temporary:
        temporary.write_text("incompl")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"]


def test_cache_directory_deletes_only_abandoned_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path))
    directory = get_cache_directory("records")
    abandoned, shard = directory / ".partial-0123abcd-shard", directory / "shard"
    for path in (abandoned, shard):
        path.touch()
        os.utime(path, (0, 0))
    with write_atomically(directory / "new") as temporary:
        temporary.touch()
        assert set(get_cache_directory("records").iterdir()) == {shard, temporary}
