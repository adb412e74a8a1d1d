"""`@kernel` marks a rule that compiled code may call.

Numba's own `register_jitable` would optimise each rule and make machine code of it, again for each caller
above it and for each caller's options. Here only a way in is optimised, with all its rules in view.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from numba import config, types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compiled when compiled code calls it; plain Python when Python does."""
    return _register(function, is_inlined=True)


def called_kernel(function: F) -> F:
    """A kernel that is not copied into each caller, as it is large and rare or has many callers."""
    return _register(function, is_inlined=False)


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _register(function: F, is_inlined: bool) -> F:
    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        flags, context = compiler.Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
        flags.boundscheck = bool(config.BOUNDSCHECK)
        library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        return compiler.compile_extra(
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
    return function
