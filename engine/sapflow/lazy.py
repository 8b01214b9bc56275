"""Names that are imported on first use, so that `import sapflow` costs almost nothing."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def lazy_names(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """Return a module `__getattr__`, and set `__all__`. `homes` lists the names that each submodule holds."""
    found = {name: f"{namespace['__package__']}.{home}" for home in homes for name in homes[home].split()}
    namespace["__all__"], namespace["__dir__"] = list(found), lambda: sorted({*namespace, *found})

    def find(name: str) -> Any:
        if name not in found:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(__import__(found[name], fromlist=[name]), name)
        return namespace[name]

    return find


def forward(**moved: str) -> None:
    """Keep modules' former names working, since a pickle knows a class by its module."""

    def find(home: str, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(__import__(f"sapflow.{home}", fromlist=[name]), name)

    for old, new in moved.items():
        sys.modules[f"sapflow.{old}"] = module = ModuleType(f"sapflow.{old}")
        vars(module)["__getattr__"] = functools.partial(find, new)
