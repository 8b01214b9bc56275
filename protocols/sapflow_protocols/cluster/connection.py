"""Starting or joining Ray, in such a way that it talks to the cluster and to nobody else."""

import contextlib
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from sapflow_protocols.errors import InputError
from sapflow_protocols.extras import require_extra

_ANSWER_SECONDS = 5
_OBJECT_STORE_BYTES = 512 << 20
_ADVICE = "start a cluster with `ray start --head` and give the address that it prints, or use --ray local"
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Off, a new node takes the loopback address. On, Ray asks for a route to 8.8.8.8 to find another.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Ray would otherwise try for minutes to join something that is no cluster.
_JOINING = {
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_gcs_server_request_timeout_seconds": "15",
}
# The API server asks the clouds' metadata addresses where it runs, even with no dashboard and with usage
# statistics off, and Ray has no switch for that. The autoscaler's monitor may open a port for metrics.
_UNWANTED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
NO_TPUS = {"TPU": 0}  # on finding one, Ray would ask Google's metadata server about it


def check_address(address: str) -> None:
    """Refuse at once what `connected` could not use."""
    require_extra("ray", "--ray")
    if address in ("local", "auto"):
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port if parts.netloc == address and "@" not in address else None
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(f"--ray {address}: expected local, auto or the head's HOST:PORT, such as head:6379")
    try:
        socket.create_connection((host, port), _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"--ray {address}: nothing answers there ({cause}): {_ADVICE}") from None


@contextlib.contextmanager
def confined() -> Iterator[Any]:
    """Yield the `ray` module, set up so that any node it starts stays on loopback."""
    with mock.patch.dict(os.environ, _SETTINGS), contextlib.ExitStack() as stack:
        import ray
        from ray._private import node, ray_constants, worker

        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        for service in _UNWANTED_SERVICES:
            stack.enter_context(mock.patch.object(node.Node, service, _nothing))
        # It would print a worker's death on standard output, among the answers.
        stack.enter_context(mock.patch.object(worker, "listen_error_messages", _nothing))
        yield ray


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def new_token() -> dict[str, str]:
    """Variables that keep this machine's other users out of a new cluster, and write no file."""
    chosen = any(name.startswith("RAY_AUTH_") for name in os.environ)
    return {} if chosen else {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster at `address`; or start one, and stop it afterwards, if that is "local"."""
    check_address(address)
    local = address == "local"
    defaults = new_token() if local else _JOINING
    with mock.patch.dict(os.environ, defaults | dict(os.environ)), confined() as ray:
        if ray.is_initialized():  # the calling program's own connection
            yield
            return
        try:
            _initialise(ray, address)
            if not local:
                _check_nodes(ray, address)
            yield
        finally:
            ray.shutdown()


def _initialise(ray: Any, address: str) -> None:
    node = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES, "resources": NO_TPUS}
    try:
        ray.init(
            address, log_to_driver=False, logging_level=logging.CRITICAL, **node if address == "local" else {}
        )
    except Exception as error:
        if address == "local":
            raise InputError(f"--ray local: Ray could not start: {cause_of(error)}") from None
        cause = cause_of(error.__cause__ or error)
        raise InputError(
            f"--ray {address}: cannot join a Ray cluster ({cause}): this machine "
            f"must be one of its nodes, with the same Python, Ray and token; or else {_ADVICE}"
        ) from None


def _check_nodes(ray: Any, address: str) -> None:
    """Another release may give other answers, and a missing one would fail far from its cause."""

    def installed() -> str:  # nested, so that it travels whole to a node that has no sapflow
        try:
            return f"sapflow {version('sapflow')}"
        except ImportError:
            return "no sapflow"

    nodes, ask = working_nodes(), ray.remote(num_cpus=0)(installed)
    replies = [ask.options(scheduling_strategy=on_node(node)).remote() for node in nodes]
    for node, reply in zip(nodes, replies, strict=True):
        if (found := result_of(reply)) != installed():
            raise InputError(
                f"--ray {address}: node {node['NodeManagerAddress']} has {found}, and this one has "
                f"{installed()}: install the same release on every node"
            )


def working_nodes() -> list[dict[str, Any]]:
    """The living nodes that offer CPUs. This one, which also carries the driver, comes last."""
    import ray

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    if not nodes:
        raise InputError("--ray: no node of the cluster offers a CPU: add one with `ray start --address`")
    here = ray.get_runtime_context().get_node_id()
    return sorted(nodes, key=lambda node: (node["NodeID"] == here, node["NodeID"]))


def is_member(seconds: float) -> bool | None:
    """Whether the head counts this node as alive; or None, if it gives no answer within so many seconds."""
    import ray

    worker = ray._private.worker.global_worker
    try:
        return worker.gcs_client.check_alive([worker.current_node_id], seconds)[0]
    except ray.exceptions.RayError:
        return None


def on_node(node: dict[str, Any]) -> Any:
    """Ray's scheduling strategy for this node. A soft preference would let two shards share one."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)


def result_of(receipt: Any, lost: type[Exception] | None = None) -> Any:
    """Wait for a call. Its own error is raised as it would be here, and `lost` if its process is gone."""
    import ray

    try:
        return ray.get(receipt)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        if lost:
            raise lost(cause_of(error)) from error
        raise InputError(f"--ray: a task was lost ({cause_of(error)}): see Ray's logs on its node") from None


def cause_of(error: BaseException) -> str:
    """The first line of one of Ray's long messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:800].rstrip(".") if lines else type(error).__name__
