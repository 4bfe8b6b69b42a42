"""Whole runs that are killed, repeated, or find their cache corrupt."""

import pytest

import plantkeras
from plantkeras.runs import Run
from tests.processes import FROZEN, SCRATCH, format_flags, read_run_results, snapshot_directory


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return plantkeras.train("sample", out=tmp_path_factory.mktemp("uninterrupted"), **SCRATCH)


def test_killed_run_resumes_to_identical_result(start_command, tmp_path, uninterrupted, capsys):
    process = start_command("train", "sample", *format_flags(SCRATCH), "--out", tmp_path)
    process.wait_until(Run(tmp_path).checkpoint_file.exists)
    with pytest.raises(plantkeras.InputError, match="another process"):
        plantkeras.train("sample", out=tmp_path, resume=True, **SCRATCH)
    process.kill()
    process.wait()
    for change, message in [({"seed": 1}, "seed=0"), ({"drop": ["rust"]}, "other images")]:
        with pytest.raises(plantkeras.InputError, match=message):
            plantkeras.train("sample", out=tmp_path, resume=True, **SCRATCH | change)
    plantkeras.train("sample", out=tmp_path, resume=True, **SCRATCH)
    assert "Resuming after" in capsys.readouterr().err
    assert read_run_results(tmp_path) == read_run_results(uninterrupted)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in uninterrupted.path.iterdir()}


def test_resume_leaves_finished_run_unchanged(uninterrupted):
    before = snapshot_directory(uninterrupted.path)
    plantkeras.train("sample", out=uninterrupted, resume=True, **SCRATCH)
    assert snapshot_directory(uninterrupted.path) == before


@pytest.mark.slow
def test_shared_cache_rebuilds_corrupt_entries(start_command, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("PLANTKERAS_CACHE", str(cache))
    for process in [start_command("train", "sample", *format_flags(FROZEN), "--out", tmp_path / name) for name in "ab"]:
        process.assert_exit(0)
    for pattern in ("*.tfrecord", "*.npz"):
        files = list(cache.rglob(pattern))
        assert files
        for file in files:
            content = file.read_bytes()
            middle = len(content) // 2
            file.write_bytes(content[:middle] + b"damage" * 10 + content[middle + 60 :])
    rebuilt = plantkeras.train("sample", out=tmp_path / "c", **FROZEN)
    assert read_run_results(tmp_path / "a") == read_run_results(tmp_path / "b") == read_run_results(rebuilt)
