"""Ways to drive the engine. The names listed here are public; submodules are not."""

from sapflow.lazy import lazy_names

_HOMES = {
    "save": "journal.snapshot",
    "load": "journal.snapshot",
    "evaluate": "evaluation.harness",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(globals(), _HOMES)
