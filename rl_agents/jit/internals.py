"""The private names of numba and llvmlite that we use, by the feature that needs them.

A feature's module is imported only if all its names exist. Otherwise we do without the feature and warn once; results
stay the same. The names are checked beforehand because some would be missed in silence: if numba renamed a method that
we override, ours would just never be called.
"""

import functools
import pkgutil
import warnings
from typing import Any

import numba


class Feature:
    """`names` maps a module, or a "module:Class", to the attributes that we use of it."""

    def __init__(self, cost: str, names: dict[str, str]) -> None:
        self.cost, self.names = cost, names

    @functools.cached_property
    def obstacle(self) -> str:
        """A sentence that says what is missing, or ""."""
        for owner, names in self.names.items():
            for name in names.split():
                if not _has(owner, name):
                    return f"numba {numba.__version__} lacks {owner.replace(':', '.')}.{name}"
        return ""

    def is_available(self) -> bool:
        """Warns if it is not."""
        if self.obstacle:
            warn_once(f"{self.obstacle}, so {self.cost}")
        return not self.obstacle


@functools.cache
def warn_once(message: str) -> None:
    warnings.warn(message, numba.NumbaWarning, stacklevel=1)


def _has(path: str, name: str) -> bool:
    try:
        owner: Any = pkgutil.resolve_name(path if ":" in path else f"{path}:")
    except (ImportError, AttributeError):
        return False
    # An attribute of instances is not on their class, but a constructor names it.
    constructors = (getattr(base.__init__, "__code__", None) for base in getattr(owner, "__mro__", ()))
    return hasattr(owner, name) or any(name in code.co_names for code in constructors if code)


DISK_CACHE = Feature(
    "compiled code is not kept on disk, and each process compiles it again",
    {
        "numba.core.caching:FunctionCache": "_index_key _load_overload _cache_file load_overload save_overload flush",
        "numba.core.caching:IndexDataCacheFile": "_load_index",
        "numba.core.cpu:CPUContext": "codegen",
        "numba.core.dispatcher:Dispatcher": "_cache targetctx",
        "numba.core.runtime:rtsys": "initialize",
    },
)
HELPER_PIPELINE = Feature(
    "compiling an agent takes about twice as long",
    {
        "numba.core.codegen:JITCodeLibrary": "_final_module _optimize_final_module _finalize_final_module",
        "numba.core.compiler": "Compiler",
        "numba.core.cpu:CPUContext": "codegen",
        "numba.core.cpu:CPUTargetOptions": "no_cpython_wrapper no_cfunc_wrapper",
    },
)
STRUCTS = Feature(
    "agents run in plain Python, which is much slower",
    {
        "llvmlite.ir:Type": "as_pointer",
        "numba.core.cgutils": "false_bit if_unlikely is_null voidptr_t",
        "numba.core.cpu:CPUContext": "add_linking_libs call_conv call_internal data_model_manager get_constant "
        "get_constant_undef get_dummy_value get_python_api nrt",
        "numba.core.pythonapi:PythonAPI": "call_function_objargs decref pyobj tuple_getitem",
        "numba.core.typing.templates": "AbstractTemplate",
        "numba.core.typing.templates:AttributeTemplate": "generic_resolve",
        "numba.extending": "infer_getattr lower_builtin lower_getattr_generic lower_setattr_generic",
    },
)
TILES = Feature(
    "networks multiply their matrices with plain loops, which is slower",
    {
        "llvmlite.ir:Type": "as_pointer",
        "numba.core.cgutils": "alloca_once_value for_range get_item_pointer get_or_insert_function unpack_tuple",
        "numba.core.cgutils:ValueStructProxy": "_getvalue",
        "numba.core.cpu:CPUContext": "make_array nrt populate_array",
        "numba.core.runtime.context:NRTContext": "incref",
    },
)
