"""The public surface of the installed ``cucim``: names, signatures, defaults and command flags."""

import enum
import inspect
from pathlib import Path

import click

import cucim

_SPECIAL_METHODS = {
    *("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__"),
    *("__dlpack_device__", "__bool__", "__call__", "__enter__", "__exit__", "__iter__", "__len__"),
}
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
_REQUIRED = "required"
_ONLY_RETURNED = ("cucim.pathology.Objects",)  # the docs show their members, and no constructor


def _spelled(default):
    """Text that is the same on every machine."""
    if default is inspect.Parameter.empty:
        return _REQUIRED
    if isinstance(default, str | float | int | tuple | list | None):
        return repr(default)
    return getattr(default, "__name__", "a marker")


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [[it.name, it.kind.name, _spelled(it.default)] for it in parameters]


def _is_ours(member):
    """The signatures of what is only passed on to scikit-image are for scikit-image to keep."""
    is_passed_on = not getattr(member, "runs_on_gpu", True)
    return not is_passed_on and getattr(member, "__module__", "").startswith("cucim")


def _is_exception(member):
    return inspect.isclass(member) and issubclass(member, Exception)


def _of_command(path, command):
    arguments = [it for it in command.params if isinstance(it, click.Argument)]
    yield path, {"arguments": [it.required for it in arguments]}
    for option in (it for it in command.params if it not in arguments):
        default = option.default if isinstance(option.default, str | int | float | tuple) else None
        for flag in option.opts + option.secondary_opts:
            facts = {
                "default": repr(default or None),
                "values": 0 if option.is_flag else option.nargs,
            }
            yield f"{path} {flag}", {**facts, "choices": list(getattr(option.type, "choices", ()))}
    for name, inner in getattr(command, "commands", {}).items():
        yield from _of_command(f"{path} {name}", inner)


def _of_class(path, kind):
    if issubclass(kind, enum.Enum):
        yield from ((f"{path}.{it.name}", {"value": it.value}) for it in kind)
        return
    yield path, {"parameters": _parameters(kind)}
    names = {name for base in kind.__mro__ if _is_ours(base) for name in vars(base)}
    for name in sorted(it for it in names if it[0] != "_" or it in _SPECIAL_METHODS):
        is_method = (
            inspect.isroutine(inspect.getattr_static(kind, name)) and name != "is_trace_enabled"
        )
        method = getattr(kind, name) if is_method else None
        yield f"{path}.{name}", {"parameters": _parameters(method)} if callable(method) else {}


def _public_names(module):
    """A package's stub lists its names, even those that `import *` leaves out."""
    stub = Path(module.__file__).with_suffix(".pyi")
    if not stub.exists():
        return module.__all__
    text = stub.read_text("utf-8")
    return [name for name in dir(module) if f'"{name}"' in text]


def _of_module(path, module):
    yield path, {}
    for name in _public_names(module):
        member, inner = getattr(module, name), f"{path}.{name}"
        if inspect.ismodule(member):
            yield from _of_module(inner, member)
        elif (
            isinstance(member, click.Command)
            or _is_exception(member)
            or not (callable(member) and _is_ours(member))
        ):
            yield inner, {}
        elif inspect.isclass(member):
            yield from _of_class(inner, member)
        else:
            yield inner, {"parameters": _parameters(member)}


def surface():
    """What is known of each public name, such as "cucim.CuImage.save" or "cucim read --level"."""
    found = dict([*_of_module("cucim", cucim), *_of_command("$ cucim", cucim.cli.main)])
    for parameter in found["cucim.clara.converter.tiff.svs2tif"]["parameters"]:
        if parameter[0] == "num_workers":
            parameter[2] = "the number of cores"
    return found


def _broken_parameters(released, now):
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(released):
        if kind in _VARIADIC:
            if all(kind != it[1] for it in now):
                yield f"no longer takes *{name}"
        elif name not in by_name:
            yield f"has lost {name}"
        else:
            new_place, new_kind, new_default = by_name[name]
            if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
                yield f"takes {name} in another way"
            elif kind in _POSITIONAL and new_place != place:
                yield f"has moved {name}"
            # None stands for "not given", and the function's own tests hold what that means.
            if default not in (_REQUIRED, new_default) and new_default != "None":
                yield f"has {name}={new_default}, where it had {default}"
    for name, kind, default in now:
        if default == _REQUIRED and kind not in _VARIADIC and all(name != it[0] for it in released):
            yield f"now needs {name}"


def _broken_facts(released, now):
    for fact, was in released.items():
        if fact == "parameters":
            yield from _broken_parameters(was, now.get(fact, []))
        elif fact == "choices":
            yield from (f"has lost {it}" for it in was if now[fact] and it not in now[fact])
        elif fact == "arguments":
            is_needed_now = [*now[fact], *[None] * len(was)]
            was_needed = [*was, *[False] * len(now[fact])]
            if len(now[fact]) < len(was) or any(map(_newly_needed, was_needed, is_needed_now)):
                yield "takes other arguments"
        elif now.get(fact) != was:
            yield f"has the {fact} {now.get(fact)}, where it had {was}"


def _newly_needed(was_needed, is_needed):
    return is_needed and not was_needed


def broken_promises(released, now):
    """Each way in which a program that was written for `released` could fail on `now`."""
    return [
        f"{name} {change}"
        for name, facts in released.items()
        if name not in _ONLY_RETURNED
        for change in (_broken_facts(facts, now[name]) if name in now else ["is gone"])
    ]
