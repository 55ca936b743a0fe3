"""Numba's dispatcher, changed so that a kernel is compiled for as few signatures as possible."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

from numba import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typeconv.castgraph import Conversion

from manivid3d_core.kernels.signatures import declared_types

DECLARED: list["Kernel"] = []
"""The cached kernels that have been imported, and whose annotations give their signature."""


class Kernel(CPUDispatcher):
    """Arguments that convert safely to the declared types all run one compiled function.

    Numba alone would compile again for a read-only array, for an integer in place of a float, and
    for each constant that one kernel passes to another.
    """

    _cache: Any
    _insert: Any

    def __init__(self, function: Callable[..., Any], cached: bool, **options: Any) -> None:
        shared = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=shared | options)
        self.declared = declared_types(function)
        self._converted: set[tuple[Any, ...]] = set()
        if cached:
            self._cache_somewhere()
            if self.declared is not None:
                DECLARED.append(self)

    def compile(self, sig: Any) -> Any:
        given = tuple(types.unliteral(kind) for kind in sig)
        if self.declared is None or given == self.declared or not self._converts(given):
            return super().compile(given)
        with global_compiler_lock:
            entry_point = super().compile(self.declared)
            if given not in self._converted:  # Later calls then find it without entering Python.
                self._converted.add(given)
                self._insert([kind._code for kind in given], entry_point, False)
        return entry_point

    def load(self) -> bool:
        """Whether the declared signature is ready to run, after a look in the cache on disk."""
        with global_compiler_lock:
            if self.declared not in self.overloads:
                if (found := self._cache.load_overload(self.declared, self.targetctx)) is None:
                    return False
                libraries = [found.library]
                self.targetctx.insert_user_function(found.entry_point, found.fndesc, libraries)
                self.add_overload(found)
        return True

    def _converts(self, given: tuple[Any, ...]) -> bool:
        conversions = map(self.typingctx.can_convert, given, self.declared or ())
        return all(found is not None and found <= Conversion.safe for found in conversions)

    def _cache_somewhere(self) -> None:
        try:
            self.enable_caching()
        except RuntimeError:  # Neither the install nor the user's home can be written to.
            folder = tempfile.mkdtemp(prefix="manivid3d-kernels-")
            config.CACHE_DIR = folder  # type: ignore[attr-defined]
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            self.enable_caching()
