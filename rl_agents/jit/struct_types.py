"""Teach numba the type of a `Struct`, through its low-level extension interface.

A `StructType` stands for one class with one set of member types. At run time its value is a C struct of the members,
which `_unbox` fills from the tuple that `packed` makes. numba asks `_Attributes` for the type of `struct.name`. A
member is then read by `_read`, and a method is compiled by `_method_type` with the struct as its first argument.

Counting references to the arrays would cost more than a step of learning. So they are borrowed: the caller's tuple
keeps them alive, and `_read` hands them out with no owner (`meminfo`), for which LLVM removes the counting.
"""

import functools
import hashlib
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from rl_agents.jit.decorators import jitted
from rl_agents.jit.structs import PythonCall, Struct, draw, packed, protected
from rl_agents.jit.user_code import ASSIGNS, CannotCompile, methods_of, with_jitted_helpers


def type_of(value: Any, version: str) -> Any:
    """numba's type for a kernel's argument. With a new `version` of users' code, its methods are compiled anew."""
    if not isinstance(value, Struct):
        return numba.typeof(value)
    fields = tuple((name, type_of(member, version)) for name, member in value.members().items() if packed(member))
    return StructType(type(value), fields, version)


class StructType(types.Type):
    def __init__(self, kind: type, fields: tuple[tuple[str, Any], ...], version: str) -> None:
        self.kind, self.fields, self.version = kind, fields, version
        super().__init__(f"{kind.__name__}_{hashlib.sha256(repr((kind, fields, version)).encode()).hexdigest()[:12]}")

    @property
    def key(self) -> Hashable:
        return self.kind, self.fields, self.version


@register_model(StructType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, list(struct.fields))

    def traverse(self, builder: Any) -> list[Any]:
        return []  # no member has its references counted


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name in methods_of(struct.kind):
            return _method_type(struct, name)
        is_flag = type(getattr(struct.kind, name, None)) is bool
        return dict(struct.fields).get(name, types.boolean if is_flag else None)


@lower_getattr_generic(StructType)
def _read(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    if name not in dict(struct.fields):  # a bool of the class: as a constant, a branch on it costs nothing
        return context.get_constant(types.boolean, getattr(struct.kind, name))
    model = context.data_model_manager[struct]
    member, kind = model.get(builder, value, name), model.get_type(name)
    if isinstance(kind, types.Array | types.NumPyRandomGeneratorType):
        owner = context.data_model_manager[kind].get_field_position("meminfo")
        member = builder.insert_value(member, member.type.elements[owner](None), owner)
    return member


@lower_setattr_generic(StructType)
def _assign(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    """`users_code` only lets through the likes of `self.w += x`, which has already changed an array in place."""
    if not isinstance(dict(signature.args[0].fields).get(name), types.Array):
        raise CannotCompile(ASSIGNS.format(name))


@unbox(StructType)
def _unbox(struct: StructType, members: Any, c: Any) -> NativeValue:
    value, has_failed = c.context.get_constant_undef(struct), cgutils.false_bit
    for at, (_, kind) in enumerate(struct.fields):
        member = c.unbox(kind, c.pyapi.tuple_getitem(members, at))
        with c.builder.if_then(c.builder.not_(member.is_error)):
            c.context.nrt.decref(c.builder, kind, member.value)  # the tuple keeps it alive during the call
        value = c.context.data_model_manager[struct].set(c.builder, value, member.value, at)
        has_failed = c.builder.or_(has_failed, member.is_error)
    return NativeValue(value, is_error=has_failed)


@functools.cache
def _method_type(struct: StructType, name: str) -> Any:
    """The type of `struct.name`, for a method."""
    method = _call_by_address if struct.kind is PythonCall else with_jitted_helpers(methods_of(struct.kind)[name])
    function = jitted(method)

    class Template(AbstractTemplate):
        key = struct, name

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return types.Dispatcher(function).get_call_type(self.context, (struct, *args), keywords).as_method()

    @lower_builtin(Template.key, struct, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compiled = function.overloads[signature.args]
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, compiled.signature, args)

    return types.BoundFunction(Template, struct)


def _call_by_address(self: PythonCall) -> None:
    _call_python(self.address)


@intrinsic
def _call_python(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), ())
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)  # with the exception that Python has set
        python.decref(result)
        return context.get_dummy_value()

    return types.none(address), generate


@overload(protected, inline="always")
def _protected(array: np.ndarray) -> Any:
    def view(array: np.ndarray) -> np.ndarray:
        return _read_only(array)

    return view


@intrinsic
def _read_only(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, array, arguments[0])
        return arguments[0]

    return array.copy(readonly=True)(array), generate


@overload(draw, inline="always")
def _draw(function: int, state: int) -> Any:
    def call(function: int, state: int) -> float:
        return _call_next_double(function, state)

    return call


@intrinsic
def _call_next_double(_: Any, function: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [cgutils.voidptr_t]).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], kind), [builder.inttoptr(arguments[1], cgutils.voidptr_t)])

    return types.float64(function, state), generate
