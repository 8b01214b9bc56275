"""`--ray`, for the commands that take it. Ray is imported only when it is asked for."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sapflow_protocols.cli.console import showing_notices

if TYPE_CHECKING:
    from sapflow import Engine


def _checked(address: str | None) -> str | None:
    """Called as the flags are read, so that a wrong address is told before any input is loaded."""
    if address is not None:
        from sapflow_protocols.cluster.connection import check_address

        check_address(address)
    return address


RayAddress = Annotated[
    str | None,
    typer.Option(
        "--ray",
        metavar="ADDRESS",
        callback=_checked,
        help="Work on Ray: local starts it on this machine; HOST:PORT or auto joins a cluster.",
    ),
]


@contextlib.contextmanager
def forests_on(address: str | None, engine: "Engine", workers: int | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from sapflow_protocols.cluster.connection import connected

    with showing_notices("sapflow.cluster"), connected(address):
        from sapflow_protocols.cluster.actors import sharded

        with sharded(engine, workers):
            yield


@contextlib.contextmanager
def mapper_on(address: str | None) -> Iterator[Any]:
    if address is None:
        yield map
        return
    from sapflow_protocols.cluster.connection import connected

    with connected(address):
        from sapflow_protocols.cluster.tasks import ray_map

        yield ray_map
