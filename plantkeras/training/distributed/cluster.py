"""The worker addresses and this worker's rank, parsed from TF_CONFIG without TensorFlow."""

import json
import os
from typing import NamedTuple

from plantkeras.errors import InputError, TrainingError

TRUST_VARIABLE = "PLANTKERAS_TRUSTED_NETWORK"
_JOBS = ("chief", "worker")
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class WorkerUnavailableError(TrainingError, ConnectionError):
    """Another worker exited, stopped responding or never connected."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        """Parse `text` as HOST:PORT. Raise `ValueError` if it is malformed."""
        host, _, port = text.rpartition(":")
        if not host or not 0 < int(port) < 2**16:
            raise ValueError(text)
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Cluster(NamedTuple):
    """The workers of a training job. The default is a single machine."""

    addresses: tuple[Address, ...] = ()
    """By rank. The chief has rank 0."""
    rank: int = 0

    @property
    def worker_count(self) -> int:
        return max(1, len(self.addresses))

    @property
    def is_chief(self) -> bool:
        return self.rank == 0


def check_network_trusted(cluster: Cluster) -> None:
    """Raise `InputError` unless the user accepts TensorFlow's gRPC server, which always binds to 0.0.0.0."""
    if os.environ.get(TRUST_VARIABLE, "").lower() not in ("1", "true", "yes"):
        raise InputError(
            f"with {cluster.worker_count} workers in TF_CONFIG, TensorFlow listens on port "
            f"{cluster.addresses[cluster.rank].port} of every interface without authentication, and runs what it is "
            f"sent. Set {TRUST_VARIABLE}=1 if only trusted hosts can reach that port, or unset TF_CONFIG."
        )


def read_cluster() -> Cluster:
    """Return the cluster that TF_CONFIG describes. Raise `InputError` if it is malformed."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return Cluster()
        jobs, task = config["cluster"], config["task"]
        tasks = {(job, i): Address.parse(text) for job in _JOBS for i, text in enumerate(jobs.get(job, ()))}
        cluster = Cluster(tuple(tasks.values()), list(tasks).index((task["type"], int(task["index"]))))
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"TF_CONFIG must list the workers and identify this one, as in {_EXAMPLE}") from None
    if others := sorted(jobs.keys() - _JOBS):
        raise InputError(f'TF_CONFIG lists the job "{others[0]}". Keep only "worker" and, optionally, "chief".')
    return cluster
