import json

import pytest

from plantkeras.errors import InputError
from plantkeras.training.distributed.cluster import read_cluster


def make_tf_config(jobs, job="worker", index=0):
    return json.dumps({"cluster": jobs, "task": {"type": job, "index": index}})


@pytest.mark.parametrize(
    ("text", "worker_count", "rank"),
    [
        ("", 1, 0),
        (make_tf_config({"worker": ["a:1", "[::1]:2"]}, index=1), 2, 1),
        (make_tf_config({"worker": ["a:1"], "chief": ["b:1"]}), 2, 1),
        (make_tf_config({"worker": ["a:1"], "chief": ["b:1"]}, "chief"), 2, 0),
    ],
)
def test_read_cluster_gives_chief_rank_zero(monkeypatch, text, worker_count, rank):
    monkeypatch.setenv("TF_CONFIG", text)
    cluster = read_cluster()
    assert (cluster.worker_count, cluster.rank, cluster.is_chief) == (worker_count, rank, rank == 0)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[1]",
        make_tf_config({"worker": ["a:1"]}, index=1),
        make_tf_config({"worker": ["no-port", "b:1"]}),
        make_tf_config({"worker": ["a:1"], "ps": ["b:1"]}),
    ],
)
def test_read_cluster_rejects_malformed_tf_config(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match="TF_CONFIG"):
        read_cluster()
