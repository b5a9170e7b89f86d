"""Show an agent's settings in `help` and in editors."""

import inspect
import textwrap
from inspect import Parameter
from typing import Any

from rl_envs.utils.signatures import descriptions, show_arguments

ENV = "What to train on: a Gymnasium env, its id, a vector env or, for `learn_from`, a `Dataset`."


def document(kind: Any, has_own_constructor: bool) -> None:
    """Give a class the signature, and the list of arguments, that its `Config` implies."""
    kind.__signature__ = None
    if has_own_constructor:
        return
    configs = [each for each in kind.Config.__mro__ if getattr(each, "model_fields", None)]
    names = dict.fromkeys(name for each in configs for name in inspect.get_annotations(each))  # its own come first
    fields = {name: kind.Config.model_fields[name] for name in names if name in kind.Config.model_fields}
    parameters, texts = [Parameter("env", Parameter.POSITIONAL_OR_KEYWORD)], {"env": ENV}
    for name, field in fields.items():
        default = Parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        described = (each.model_fields[name].description for each in configs if name in each.model_fields)
        if text := next(filter(None, described), None):
            texts[name] = textwrap.fill(text, 90, subsequent_indent=" " * 8)
    show_arguments(kind, parameters, descriptions(kind) | texts)
