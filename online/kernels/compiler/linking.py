"""Compiles an inner kernel to LLVM IR only, to be optimised once as part of the entry that calls it.

`numba.njit` optimises each function, with all its callees, and makes machine code of it, at every level of
nesting. For a step made of many small functions that is most of the first start's wait.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global


def _discourage_unrolling(module: ir.Module) -> None:
    """Loops over a row make two or three turns. Unrolled for long runs, they spend those in the set-up."""
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.runtime.disable")])
    for function in module.functions:
        earlier = set()
        for block in function.blocks:
            earlier.add(block)
            if any(target in earlier for target in block.terminator.operands if isinstance(target, ir.Block)):
                loop = ir.MDValue(module, [], name=str(len(module.metadata)))
                loop.operands = (loop, hint)
                block.terminator.set_metadata("llvm.loop", loop)


class _Unoptimised(JITCodeLibrary):
    def add_ir_module(self, module: ir.Module) -> None:
        _discourage_unrolling(module)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def link_when_called(function: Callable[..., Any], force_inline: bool) -> None:
    @cache
    def compiled(arguments: tuple[types.Type, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", force_inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return compiled(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        # Kernels never raise, so the status that numba would check after each call is dropped.
        return context.call_internal_no_propagate(builder, result.fndesc, signature, arguments)[1]
