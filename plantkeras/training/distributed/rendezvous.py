"""A TCP rendezvous of all workers, with a timeout, before TensorFlow connects them.

TensorFlow's own wait lasts an hour, ignores Ctrl-C and does not name the missing worker.
"""

import json
import os
import socket
import time
from contextlib import ExitStack, suppress
from typing import Any

from plantkeras.errors import InputError
from plantkeras.training.distributed.cluster import Cluster, WorkerUnavailableError

RENDEZVOUS_TIMEOUT_SECONDS = 600
_RETRY_INTERVAL_SECONDS = 0.5
_HANDSHAKE_TIMEOUT_SECONDS = 5
_MAX_MESSAGE_BYTES = 1 << 20


def run_rendezvous(cluster: Cluster, payload: Any, timeout_seconds: float = RENDEZVOUS_TIMEOUT_SECONDS) -> list[Any]:
    """Wait until every worker has connected to the chief, and exchange one value among them.

    Args:
        cluster: The workers, and this worker's rank.
        payload: This worker's JSON-serializable value.
        timeout_seconds: The maximum time to wait.

    Returns:
        Every worker's payload, by rank.

    Raises:
        InputError: If this worker's port cannot be bound.
        WorkerUnavailableError: On timeout.
    """
    deadline = time.monotonic() + timeout_seconds
    with ExitStack() as sockets:
        with _create_listener(cluster) as listener:  # Every worker binds its port, to fail early if it is in use.
            if not cluster.is_chief:
                return _connect_to_chief(cluster, payload, deadline)
            peers = _accept_workers(cluster, listener, deadline, sockets)
        payloads = [payload, *(peers[rank][1] for rank in sorted(peers))]
        for connection, _ in peers.values():
            _send_json(connection, payloads)
    return payloads


def _create_listener(cluster: Cluster) -> socket.socket:
    host, port = cluster.addresses[cluster.rank]
    try:
        # A machine's own name often resolves to loopback, which other workers cannot reach.
        address = (host if host in ("localhost", "127.0.0.1") else "", port)
        return socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {reason}. Choose another in TF_CONFIG.") from None


def _accept_workers(
    cluster: Cluster, listener: socket.socket, deadline: float, sockets: ExitStack
) -> dict[int, tuple[socket.socket, Any]]:
    peers: dict[int, tuple[socket.socket, Any]] = {}
    listener.settimeout(_RETRY_INTERVAL_SECONDS)
    while missing := [rank for rank in range(1, cluster.worker_count) if rank not in peers]:
        if time.monotonic() > deadline:
            raise _make_timeout_error(cluster, missing)
        with suppress(OSError, ValueError, TypeError):  # No connection, or not from a worker.
            connection = sockets.enter_context(listener.accept()[0])
            worker_count, rank, payload = _receive_json(connection, _HANDSHAKE_TIMEOUT_SECONDS)
            if worker_count == cluster.worker_count and rank in range(1, worker_count):
                peers[rank] = connection, payload
    return peers


def _connect_to_chief(cluster: Cluster, payload: Any, deadline: float) -> list[Any]:
    chief = cluster.addresses[0]
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        with suppress(OSError, ValueError), socket.create_connection(chief, _HANDSHAKE_TIMEOUT_SECONDS) as connection:
            _send_json(connection, [cluster.worker_count, cluster.rank, payload])
            return list(_receive_json(connection, remaining_seconds))
        time.sleep(_RETRY_INTERVAL_SECONDS)
    raise _make_timeout_error(cluster, [0])


def _make_timeout_error(cluster: Cluster, ranks: list[int]) -> WorkerUnavailableError:
    return WorkerUnavailableError(
        f"timed out waiting for {', '.join(str(cluster.addresses[rank]) for rank in ranks)}. "
        "Start every worker in TF_CONFIG, each with its own index, and let them reach each other's ports."
    )


def _send_json(connection: socket.socket, message: Any) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def _receive_json(connection: socket.socket, timeout_seconds: float) -> Any:
    connection.settimeout(timeout_seconds)
    with connection.makefile("rb") as stream:
        return json.loads(stream.readline(_MAX_MESSAGE_BYTES))
