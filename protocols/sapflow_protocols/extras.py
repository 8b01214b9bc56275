"""Optional dependencies."""

import importlib.util

from sapflow_protocols.errors import InputError


def require_extra(extra: str, user: str) -> None:
    """An extra has its module's name. The advice gives a path, since sapflow is not on PyPI."""
    if importlib.util.find_spec(extra) is None:
        raise InputError(
            f"{user} needs {extra}, which is not installed: "
            f"run `pip install '.[{extra}]'` in a checkout of sapflow"
        )
