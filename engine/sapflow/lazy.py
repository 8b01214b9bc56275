"""Public names that are imported on first use, so that `import sapflow` costs almost nothing."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_names(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """Return a module `__getattr__` that finds each name in its home, a submodule."""
    package = namespace["__name__"]
    namespace["__dir__"] = lambda: sorted({*namespace, *homes})

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        return namespace[name]

    return find
