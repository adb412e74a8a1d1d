"""Compiles and loads quickly, through private parts of Numba. Importing fails if one of them is gone.

Numba's own `register_jitable` would optimise each rule and make machine code of it, again for each caller
above it and for each caller's options. Here only an entry point is optimised, with all its rules in view.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import config, types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

CACHE_SUFFIX = ""

for _owner, _names in (
    (FunctionCache, ("_load_overload", "_guard_against_spurious_io_errors")),
    (JITCodeLibrary, ("add_ir_module", "_optimize_final_module", "_finalize_final_module")),
    (Flags, ("no_compile", "no_cpython_wrapper", "no_cfunc_wrapper", "nrt", "forceinline")),
    (cpu_target.options, ("_nrt", "no_cfunc_wrapper")),
):
    for _name in _names:
        getattr(_owner, _name)

_PLAIN_LOOP_HINTS = (
    "llvm.loop.disable_nonforced",
    "llvm.loop.unswitch.nontrivial.disable",
    "llvm.licm.disable",
)


def cached_dispatcher(function: Callable[..., Any], allocates: bool, **options: Any) -> Any:
    """Without Numba's runtime, compiled code can neither allocate nor spend time on reference counts."""
    dispatcher = numba.njit(_nrt=allocates, no_cfunc_wrapper=not allocates, **options)(function)
    dispatcher._cache = _QuickCache(function)
    dispatcher._cache.allocates = allocates
    return dispatcher


def register_kernel(function: Callable[..., Any], is_inlined: bool, has_long_loops: bool) -> None:
    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        flags, context = Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
        flags.boundscheck = bool(config.BOUNDSCHECK)
        library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        library.has_long_loops = has_long_loops
        return compile_extra(
            cpu_target.typing_context, context, function, arguments, None, flags, {}, library=library
        )

    class Typer(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            return translated(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = translated(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    infer_global(function, types.Function(Typer))
    lower_builtin(function, types.VarArg(types.Any))(call)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own first imports all that compiling needs, which takes longer than the rest of a start."""

    allocates = True

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.allocates:
            rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    has_long_loops = False

    def add_ir_module(self, module: ir.Module) -> None:
        if not self.has_long_loops:
            _keep_loops_plain(module)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _keep_loops_plain(module: ir.Module) -> None:
    """A rule loops over a market or two and a few orders. Unrolled or vectorised, that only takes longer."""
    hints = [module.add_metadata([hint]) for hint in _PLAIN_LOOP_HINTS]
    loop = ir.MDValue(module, hints, name=str(len(module.metadata)))
    loop.operands = (loop, *hints)
    for function in module.functions:
        for block in function.blocks:
            if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                # LLVM ignores it on a branch that ends no loop.
                block.terminator.set_metadata("llvm.loop", loop)
