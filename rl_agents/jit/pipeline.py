"""A quicker compiler for helpers that only compiled code calls.

numba optimises each function and makes its machine code, and then does both again inside each of its callers. A helper
that is always inlined never runs its own machine code. Skipping those two steps for it halves the time to compile.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *args, **kwargs)


class _HelperLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Skipped: the helper is optimised as part of the kernel that it is inlined into."""

    def _finalize_final_module(self) -> None:
        """Emit only the global variables, which numba writes to. Then restore the module, for callers to link."""
        whole: Any = vars(self)["_final_module"]
        variables = [str(each) for each in whole.global_variables if each.linkage == llvm.Linkage.common]
        self._final_module = llvm.parse_assembly("\n".join(variables))
        super()._finalize_final_module()
        self._final_module = whole


HELPER_OPTIONS = {"pipeline_class": _HelperCompiler, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # for `njit`
