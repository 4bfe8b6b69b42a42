import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from plantkeras.errors import InputError
from plantkeras.training.distributed.cluster import Address, Cluster, WorkerUnavailableError
from plantkeras.training.distributed.rendezvous import run_rendezvous
from tests.processes import find_free_ports


@pytest.fixture
def addresses():
    return tuple(Address("127.0.0.1", port) for port in find_free_ports(3))


def test_rendezvous_returns_all_payloads_in_rank_order(addresses):
    with ThreadPoolExecutor(3) as pool:
        payloads = pool.map(lambda rank: run_rendezvous(Cluster(addresses, rank), f"worker {rank}", 60), [2, 1, 0])
    assert list(payloads) == [["worker 0", "worker 1", "worker 2"]] * 3


@pytest.mark.parametrize(("rank", "missing"), [(0, 1), (1, 0)])
def test_rendezvous_timeout_names_missing_worker(addresses, rank, missing):
    with pytest.raises(WorkerUnavailableError, match=f"timed out waiting for {addresses[missing]}"):
        run_rendezvous(Cluster(addresses[:2], rank), "", 0.1)


def test_rendezvous_error_names_port_in_use(addresses):
    with socket.create_server(addresses[1]), pytest.raises(InputError, match=f"port {addresses[1].port}"):
        run_rendezvous(Cluster(addresses, 1), "")
