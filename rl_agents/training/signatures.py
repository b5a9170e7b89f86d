"""Show an agent's settings in `help` and in editors."""

import inspect
from inspect import Parameter
from typing import Any


def document(kind: Any, has_own_constructor: bool) -> None:
    """Give a class the signature, and the list of arguments, that its `Config` implies."""
    kind.__signature__ = None
    if has_own_constructor:
        return
    configs = [each for each in kind.Config.__mro__ if getattr(each, "model_fields", None)]
    names = dict.fromkeys(name for each in configs for name in inspect.get_annotations(each))  # its own come first
    fields = {name: kind.Config.model_fields[name] for name in names if name in kind.Config.model_fields}
    parameters, lines = (
        [Parameter("env", Parameter.POSITIONAL_OR_KEYWORD)],
        ["    env: An env, a vector env, or an id."],
    )
    for name, field in fields.items():
        default = Parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        described = (each.model_fields[name].description for each in configs if name in each.model_fields)
        lines += [f"    {name}: {text}" for text in filter(None, described)][:1]
    kind.__signature__ = inspect.Signature(parameters)
    kind.__doc__ = "\n".join([inspect.cleandoc(kind.__doc__ or ""), "", "Args:", *lines]).lstrip()
