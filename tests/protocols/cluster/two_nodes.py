"""A real Ray cluster of two small nodes on this machine's loopback address."""

import contextlib
import os
import signal
import tempfile
from unittest import mock

from sapflow_protocols.cluster.connection import NO_TPUS, confined, new_token

NODE = {"num_cpus": 1, "object_store_memory": 80 << 20, "resources": NO_TPUS}


@contextlib.contextmanager
def two_nodes():
    """Ray's files go to a folder of their own, so that `auto` finds this cluster and no other."""
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, new_token() | {"RAY_TMPDIR": folder}),
        confined(),
    ):
        from ray.cluster_utils import Cluster

        os.environ.pop("RAY_ADDRESS", None)
        on_termination = signal.getsignal(signal.SIGTERM)
        cluster = Cluster()
        try:
            cluster.add_node(include_dashboard=False, **NODE)
            cluster.add_node(**NODE)
            yield cluster
        finally:
            cluster.shutdown()
            signal.signal(signal.SIGTERM, on_termination)


def kill(handle):
    """`kill -9` an actor."""
    import ray

    os.kill(ray.get(handle.__ray_call__.remote(lambda self: os.getpid())), signal.SIGKILL)
