"""Kernels' machine code on disk. This file leans on Numba's internals.

Numba's cache notices an edit only in the kernel's file, and reads only where it can write. Here the stamp
is a digest of every source behind the kernel, and any folder is read.
"""

import contextlib
import functools
import hashlib
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import caching, config
from numba.core.runtime import rtsys

from sapflow.compiled import ahead

_IMPORT = re.compile(r"^ *(?:from (\.*)([\w.]*) )?import (\([^)]*|.*)", re.MULTILINE)
_COMPILING = "Compiling a part of the engine that has not been used here before; later runs reuse it."
_NOWHERE = "Compiling at every start, since the result cannot be kept: set NUMBA_CACHE_DIR to a folder."


class _Anywhere(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """`Cache` finds out for itself where it can write."""


class _Results(caching.CompileResultCacheImpl):
    _locator_classes = (_Anywhere,)


class Cache(caching.FunctionCache):
    """Looks in NUMBA_CACHE_DIR if that is set, and otherwise beside the source and in the user's cache."""

    _impl_class = _Results

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        super().__init__(function)
        usual = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        kinds = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else usual
        places = (kind(function, function.__code__.co_filename) for kind in kinds)
        self._places = [place for place in places if not place.get_cache_path().startswith("~")]  # no home
        self._allocates, self._kernel = allocates, f"{function.__module__}.{function.__name__}"
        self._stamp = _stamp(function.__module__)

    def _turn_to(self, place: Any) -> None:
        name = self._impl.filename_base
        self._cache_file = caching.IndexDataCacheFile(place.get_cache_path(), name, self._stamp)
        # The index is written first, so after a kill it must not point at the code of other sources.
        self._cache_file._data_name_pattern = f"{name}.{self._stamp}.{{number}}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, which is half of a command's start.
        rtsys.initialize(target_context)
        if (found := self._find(sig, target_context)) is not None:
            return found
        ahead.wait(self._kernel)
        if (found := self._find(sig, target_context)) is not None:
            return found
        for place in self._places:
            self._turn_to(place)
            with contextlib.suppress(OSError):
                place.ensure_cache_path()
                ahead.begin(self._kernel)
                return _announce(logging.WARNING if _is_watched() else logging.INFO, _COMPILING)
        self.disable()
        return _announce(logging.WARNING, _NOWHERE)

    def _find(self, sig: Any, target_context: Any) -> Any:
        load = super().load_overload if self._allocates else self._load_overload
        for place in self._places:
            self._turn_to(place)
            with contextlib.suppress(Exception):  # damaged, or not ours to read
                if (found := load(sig, target_context)) is not None:
                    return found
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not stop the work
            try:
                self._save_overload(sig, data)
            except Exception:  # the index is damaged
                self.flush()
                self._save_overload(sig, data)


def _is_watched() -> bool:
    """Whether a person waits, at a terminal or in a notebook. Python shows a warning there by default."""
    return os.isatty(2) or "ipykernel" in sys.modules


@functools.cache
def _announce(level: int, message: str) -> None:
    logging.getLogger("sapflow.compiling").log(level, message)


@functools.cache
def _stamp(module: str) -> str:
    """Stands for the module's source and all of ours that it imports, however indirectly."""
    files = list(_files_of(module))
    for file in files:
        files += _read(file)[1].difference(files)
    digests = b"".join(sorted(_read(file)[0] for file in files))
    return hashlib.sha256(digests + bytes([config.BOUNDSCHECK or 0])).hexdigest()[:12]


@functools.cache
def _read(file: Path) -> tuple[bytes, set[Path]]:
    """The file's digest, and the files of ours that it imports."""
    source, found = file.read_text("utf-8"), set[Path]()
    for dots, home, taken in _IMPORT.findall(source):
        if dots or "sapflow" in home + taken:
            for name in (home, *(f"{home}.{name}".strip(".") for name in re.findall(r"[\w.]+", taken))):
                found.update(_files_of(name, file.parents[len(dots) - 1] if dots else None))
    return hashlib.sha256(source.encode()).digest(), found


@functools.cache
def _files_of(module: str, folder: Path | None = None) -> list[Path]:
    """A package stands for the files in its folder, unless it is an outermost one."""
    parts = module.split(".")
    if folder is None:
        roots = getattr(sys.modules.get(parts.pop(0)), "__path__", None)
        if not (roots and parts and module.startswith("sapflow")):
            return []
        folder = Path(roots[0])
    path = folder.joinpath(*parts)
    return list(path.glob("*.py") if path.is_dir() else filter(Path.is_file, [path.with_suffix(".py")]))
