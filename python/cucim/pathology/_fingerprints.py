"""Whether a model or a mask is the same as in an earlier run.

A fingerprint covers all that can be reached from the object: weights, attributes, closures, and
the source and globals of the user's own functions. A library's code counts by its name alone.
"""

import dis
import functools
import hashlib
import importlib.machinery
import inspect
import io
import os
import secrets
import sys
import sysconfig
import threading
import types
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cucim._gpu.arrays import is_on_gpu, to_host

UNKNOWN = "unknown"

_MOST_OBJECTS = 2_000_000
_PLAIN = (type(None), bool, int, float, complex, bytes, range, slice, type(...))
# These say nothing about results.
_INERT = (io.IOBase, type(threading.Lock()), type(threading.RLock()), threading.local)
_LIBRARIES = tuple(sysconfig.get_path(it) + os.sep for it in ("stdlib", "platstdlib"))
_OURS = str(Path(__file__).parents[1]) + os.sep


class _Opaque(Exception):
    pass


def fingerprint(value: Any) -> str:
    """Where sameness cannot be shown, it begins with `UNKNOWN`, and equals no other."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        walk = _Walk(pool, value)
        try:
            parts = [it.result() if isinstance(it, Future) else it for it in walk.parts(value)]
        except _Opaque as error:
            return f"{UNKNOWN}-{secrets.token_hex(4)}, since {error} cannot be compared"
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


class _Text(str):
    """A finished part, as opposed to a string that the object holds."""


class _Walk:
    def __init__(self, pool: ThreadPoolExecutor, root: Any) -> None:
        self._pool = pool
        # A function that the user names is theirs, even if it was installed.
        self._named_module = root.__module__ if inspect.isfunction(root) else None

    def parts(self, root: Any) -> list[str | Future[str]]:
        parts: list[str | Future[str]] = []
        seen: dict[int, tuple[int, Any]] = {}  # holding each, so that no id is used twice
        stack = [root]
        while stack:
            value = stack.pop()
            if len(parts) > _MOST_OBJECTS:
                raise _Opaque(f"more than {_MOST_OBJECTS:,} objects")
            if isinstance(value, _Text | Future):
                parts.append(value)
            elif type(value) in _PLAIN:
                parts.append(repr(value))
            elif isinstance(value, str | Path):
                parts += [repr(str(value)), *self._file_named(str(value))]
            elif id(value) in seen:
                parts.append(f"as {seen[id(value)][0]}")
            else:
                if type(value) not in (tuple, frozenset):  # equal ones are shared by chance
                    seen[id(value)] = len(seen), value
                inside = list(self._inside(value))
                stack += [*reversed(inside), _Text(f"{type(value).__qualname__} {len(inside)}")]
        return parts

    def _file_named(self, text: str) -> list[Future[str]]:
        """A function may load its weights only when it is called."""
        is_file = "." in text[-16:] and "\0" not in text and os.path.isfile(text)
        return [self._pool.submit(_file_digest, text)] if is_file else []

    def _inside(self, value: Any) -> Iterator[Any]:
        torch = sys.modules.get("torch")
        if isinstance(value, _INERT):
            return
        if isinstance(value, types.ModuleType):
            yield _Text(value.__name__)
        elif isinstance(value, type):
            yield from self._of_class(value)
        elif isinstance(value, types.FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, property | functools.cached_property):
            yield value.fget if isinstance(value, property) else value.func
        elif torch and isinstance(value, torch.Tensor):
            yield self._pool.submit(_tensor_digest, value)
        elif (type(value) is np.ndarray and value.dtype != object) or is_on_gpu(value):
            yield self._pool.submit(_array_digest, to_host(value))
        elif torch and isinstance(value, torch.nn.Module | torch.export.ExportedProgram):
            yield from _of_network(value, torch)
        elif type(value) in (list, tuple):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=repr)
        elif type(value) in (dict, types.MappingProxyType):
            yield from value.items()
        elif hasattr(value, "cache_info") and hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        else:
            yield from _as_pickle_sees(value)

    def _is_the_users(self, module: str | None) -> bool:
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        if file is None:  # a notebook, or else built in
            return (module or "").partition(".")[0] not in sys.stdlib_module_names
        is_named = module == self._named_module and not file.startswith(_OURS)
        return is_named or not _is_installed(file)

    def _of_class(self, kind: type) -> Iterator[Any]:
        yield _Text(kind.__qualname__)
        is_written_in_python = any(map(inspect.isfunction, vars(kind).values()))
        if is_written_in_python and self._is_the_users(kind.__module__):
            yield kind.__bases__
            for name, member in vars(kind).items():
                is_slot = inspect.isdatadescriptor(member) and not isinstance(member, property)
                is_bookkeeping = name.startswith(("__", "_abc_")) and not inspect.isfunction(member)
                if not (is_slot or is_bookkeeping):
                    yield name, member

    def _of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield from (function.__defaults__, function.__kwdefaults__)
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # not yet assigned
                yield None
        scope = function.__globals__
        if not self._is_the_users(scope.get("__name__")):
            yield _Text(function.__qualname__)
            return
        codes = list(_codes_in(function.__code__))
        yield _Text(_source_of(function))
        yield [it for code in codes for it in code.co_consts if not inspect.iscode(it)]
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        yield from _files_imported_by(codes)
        scopes = [scope, *self._own_modules(names, scope)]
        yield from ((name, it[name]) for it in scopes for name in names if name in it)

    def _own_modules(self, names: list[str], scope: Mapping[str, Any]) -> Iterator[Any]:
        waiting, seen = [scope], set[str]()
        while waiting:
            here = waiting.pop()
            for module in filter(inspect.ismodule, (here.get(name) for name in names)):
                if module.__name__ not in seen and self._is_the_users(module.__name__):
                    seen.add(module.__name__)
                    waiting.append(vars(module))
                    yield waiting[-1]


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _codes_in(inner)


def _files_imported_by(codes: list[types.CodeType]) -> Iterator[_Text]:
    """The user's own modules that a function imports only as it runs."""
    steps = (step for code in codes for step in dis.get_instructions(code))
    for name in (it.argval for it in steps if it.opname == "IMPORT_NAME"):
        top = importlib.machinery.PathFinder.find_spec(name.partition(".")[0] or "_")
        if top and top.origin and not _is_installed(top.origin):
            folders = top.submodule_search_locations
            files = sorted(Path(folders[0]).rglob("*.py")) if folders else [Path(top.origin)]
            yield from (_Text(_file_digest(str(it))) for it in files)


def _is_installed(file: str) -> bool:
    return file.startswith((*_LIBRARIES, _OURS)) or f"-packages{os.sep}" in file


def _source_of(function: types.FunctionType) -> str:
    """As it was compiled: comments do not count, nor does an edit that has not been loaded."""
    return repr([(it.co_code, it.co_names) for it in _codes_in(function.__code__)])


def _of_network(network: Any, torch: Any) -> Iterator[Any]:
    if isinstance(network, torch.export.ExportedProgram):
        yield from (_Text(network.graph_module.code), dict(network.state_dict), network.constants)
    elif isinstance(network, torch.jit.ScriptModule):
        codes = [it.code for it in network.modules() if hasattr(it._c, "forward")]
        yield from (_Text(repr(codes)), dict(network.state_dict()))
    elif compiled := network._modules.get("_orig_mod"):
        yield compiled
    else:
        yield type(network)
        for name, value in vars(network).items():
            if name in ("_forward_hooks", "_forward_pre_hooks"):
                yield list(value.values())  # their keys count all the hooks of the process
            elif "_hook" not in name and name != "_compiled_call_impl":
                yield name, dict(value) if isinstance(value, dict) else value


def _as_pickle_sees(value: Any) -> Iterator[Any]:
    if isinstance(value, types.BuiltinFunctionType):
        yield from (_Text(value.__qualname__), value.__self__)
        return
    if isinstance(value, np.ufunc):
        yield _Text(value.__name__)
        return
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # each library has an error of its own
        raise _Opaque(f"a {type(value).__qualname__}") from None
    if isinstance(reduced, str):
        yield _Text(reduced)
    else:
        yield from (type(value), *reduced[1:3])
        yield from (list(items) for items in reduced[3:5] if items is not None)


def _tensor_digest(tensor: Any) -> str:
    import torch

    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    content = tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    return f"{tensor.dtype} {tuple(tensor.shape)} {hashlib.sha256(content).hexdigest()}"


def _array_digest(array: Any) -> str:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.dtype} {array.shape} {hashlib.sha256(content.data).hexdigest()}"


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _Opaque(f"the file {error.filename}") from None
