"""Optional dependencies."""

import importlib.util

from sapflow_protocols.errors import InputError


def require_extra(extra: str, user: str, module: str | None = None) -> None:
    """By default the `module` has the extra's name. The advice gives a path, since sapflow is not on PyPI."""
    if importlib.util.find_spec(module := module or extra) is None:
        raise InputError(
            f"{user} needs {module}, which is not installed: "
            f"run `pip install '.[{extra}]'` in a checkout of sapflow"
        )
