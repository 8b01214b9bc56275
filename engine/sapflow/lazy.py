"""Names that are imported on first use, so that `import sapflow` costs almost nothing."""

import dis
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def lazy_names() -> Callable[[str], Any]:
    """A `__getattr__` for the calling module, which does on demand its imports under `TYPE_CHECKING`.

    Editors read those same lines, and they make its `__all__`.
    """
    namespace, found = sys._getframe(1).f_globals, {}
    for instruction in dis.get_instructions(sys._getframe(1).f_code):
        if instruction.opname == "IMPORT_NAME":
            home = instruction.argval
        elif instruction.opname == "IMPORT_FROM" and instruction.argval not in namespace:
            found[instruction.argval] = home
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
