"""Makes Numba quicker in a process that compiles kernels for the cache, and never runs one.

The optimisations stay the same. With fewer, references are counted inside the kernels' loops.
"""

from typing import Any

from numba import types
from numba.core import codegen
from numba.core.targetconfig import ConfigStack


def only_fill_the_cache() -> None:
    """From now on, calling a kernel would crash this process."""
    _remember_call_types()
    _assemble_only_what_is_stored()
    _skip_declarations()


def _remember_call_types() -> None:
    """Numba tries every overload again for each `a + b` that it meets: a seventh of its time.

    An answer also selects an implementation, which holds for one choice of fast-math flags only.
    """
    resolve = types.BaseFunction.get_call_type
    known: dict[Any, dict[Any, Any]] = {}

    def remembered(function: Any, context: Any, args: Any, kws: Any) -> Any:
        flags = ConfigStack.top_or_none()
        if (fastmath := flags and frozenset(flags.fastmath.flags)) not in known:
            known.clear()
        answers, key = known.setdefault(fastmath, {}), (function, *args, *dict(kws).items())
        if key not in answers:
            answers[key] = resolve(function, context, args, kws)
        return answers[key]

    types.BaseFunction.get_call_type = remembered  # type: ignore[method-assign, assignment]


def _assemble_only_what_is_stored() -> None:
    """Numba makes machine code for every helper and builtin, though their callers inline them."""
    library: Any = codegen.JITCodeLibrary
    engine: Any = codegen.JITCPUCodegen
    library._get_compiled_object = lambda own: own._codegen._tm.emit_object(own._final_module)
    library._finalize_specific = library.get_pointer_to_function = lambda *_: 0
    engine._add_module = engine.set_env = lambda *_: None


def _skip_declarations() -> None:
    """Numba builds a pipeline of passes for each function, and most have no body to work on."""

    def simplify(own: Any, module: Any) -> None:
        module.data_layout = own._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = own._codegen._function_pass_manager()
                passes.run(function, builder)

    library: Any = codegen.JITCodeLibrary
    library._optimize_functions = simplify
