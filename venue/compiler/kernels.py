"""`@kernel` marks a rule that compiled code may call.

Numba's own `register_jitable` would optimise each rule and make machine code of it, again for each caller
above it and for each caller's options. Here only a way in is optimised, with all its rules in view.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from llvmlite import ir
from numba import config, types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])

_PLAIN_LOOP_HINTS = (
    "llvm.loop.disable_nonforced",
    "llvm.loop.unswitch.nontrivial.disable",
    "llvm.licm.disable",
)


def kernel(function: F) -> F:
    """Compiled when compiled code calls it; plain Python when Python does."""
    return _register(function, is_inlined=True)


def called_kernel(function: F) -> F:
    """A kernel that is not copied into each caller, as it is large and rare or has many callers."""
    return _register(function, is_inlined=False)


def array_kernel(function: F) -> F:
    """A kernel whose loops are long enough to gain from vector instructions."""
    return _register(function, is_inlined=True, has_long_loops=True)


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


def _register(function: F, is_inlined: bool, has_long_loops: bool = False) -> F:
    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        flags, context = compiler.Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
        flags.boundscheck = bool(config.BOUNDSCHECK)
        library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        library.has_long_loops = has_long_loops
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
