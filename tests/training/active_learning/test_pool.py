from plantkeras.datasets.manifest import Manifest, Sample
from plantkeras.deduplication.scan import FingerprintIndex
from plantkeras.training.active_learning import pool


def test_pool_of_over_3000_candidates_is_a_subset_that_later_rounds_share(monkeypatch, capsys, tmp_path):
    def mock_scan(manifest):
        samples = [Sample(path=each.path, label="", sha256=each.path.stem[::-1]) for each in manifest.samples]
        return Manifest(samples), FingerprintIndex()

    def read_candidates(paths):
        return {sample.path for sample in pool.read_pool(paths, None).candidates}

    monkeypatch.setattr(pool, "scan_images", mock_scan)
    paths = [tmp_path / f"{index:04}.jpg" for index in range(3500)]
    for path in paths:
        path.touch()
    assert read_candidates(paths[:3000]) == set(paths[:3000])
    assert "Selecting from" not in capsys.readouterr().err
    candidates = read_candidates(paths)
    assert "Selecting from a random 3,000 of 3,500 images" in capsys.readouterr().err
    assert len(candidates) == 3000
    assert candidates & set(paths[3000:])
    assert read_candidates(paths[::-1]) == candidates
