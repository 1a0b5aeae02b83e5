"""The image decides where a function runs: on the GPU here, on the host in scikit-image."""

import functools
import importlib
import inspect
import itertools
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from .arrays import cp, is_current, is_on_gpu, to_gpu, to_host
from .dtypes import FLOAT32, FLOAT64, SMALL_INTEGERS, float_type, narrowed
from .precision import is_single

P = ParamSpec("P")
R = TypeVar("R")

_POSITIONAL = inspect.Parameter.POSITIONAL_OR_KEYWORD


def public_module(function: Callable[..., Any]) -> str:
    """`cucim.skimage.filters` for a function of `cucim.skimage.filters._edges`."""
    return function.__module__.partition("._")[0]


def scikit_image_twin(function: Callable[..., Any]) -> Callable[..., Any]:
    module = importlib.import_module(public_module(function).removeprefix("cucim."))
    return getattr(module, function.__name__)


def on_either_side(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public function that takes images on the GPU and on the host."""
    function.runs_on_gpu = True  # type: ignore[attr-defined]
    return function


def dispatch(
    *images: str,
    host: Callable[..., Any] | None = None,
    gpu_only: Collection[str] = (),
    keeps_double: bool = False,
    single_like: str = "",
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a public function of a GPU implementation.

    `images` names the parameters that hold images. If one of them, or `out`, is on the GPU, the
    decorated body runs and gets all of them as CuPy arrays. Other arguments arrive as given.

    Otherwise `host` runs, by default scikit-image's function of the same name. It gets the
    arguments that the caller gave, on the host and less those in `gpu_only`: leading images by
    position, the rest by keyword.

    Under `float_precision("single")`, the host's float64 results for a first image of small
    integers become float32, unless the function `keeps_double` in cuCIM too. Where scikit-image
    always gives float64 and cuCIM does not, `single_like` names the image that decides, on both
    sides; without that image the result is float32.
    """

    def decorate(on_gpu: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(on_gpu)
        positional = [name for name, p in signature.parameters.items() if p.kind is _POSITIONAL]
        has_out = "out" in signature.parameters
        arrays = (*images, "out") if has_out else images
        # A call that gives its arrays by position, as most do, has the least to check.
        places = [positional.index(name) for name in arrays if name in positional]
        is_led = bool(places) and min(places) == 0
        others, by_name = sorted(places)[1:], frozenset(arrays)

        if single_like:
            on_gpu = _narrowing(on_gpu, signature, single_like)

        def on_host(given: dict[str, Any]) -> R:
            kept = {name: to_host(value) for name, value in given.items() if name not in gpu_only}
            # scikit-image heeds `channel_axis` only for images that are passed by position.
            leading = itertools.takewhile(lambda name: name in images and name in given, positional)
            args = [kept.pop(name) for name in leading]
            result = (host or scikit_image_twin(on_gpu))(*args, **kept)
            if keeps_double or not is_single(on_gpu=False) or given.get("out") is not None:
                return result
            if single_like:
                return narrowed(result) if _gives_single(given.get(single_like)) else result
            is_small_integer = getattr(given[images[0]], "dtype", FLOAT64).char in SMALL_INTEGERS
            return narrowed(result) if is_small_integer else result

        @functools.wraps(on_gpu)
        def function(*args: P.args, **kwargs: P.kwargs) -> R:
            if is_led and args and is_current(args[0]) and by_name.isdisjoint(kwargs):
                for place in others:
                    if place < len(args) and not is_current(args[place]):
                        break
                else:
                    return on_gpu(*args, **kwargs)
            given: Any = dict(zip(positional, args), **kwargs)  # noqa: B905 (`strict` is slow)
            if len(given) != len(args) + len(kwargs):
                signature.bind(*args, **kwargs)  # raises: too many arguments, or one given twice
            for first in arrays:
                if is_on_gpu(leader := given.get(first)):
                    break
            else:
                signature.bind(*args, **kwargs)
                return on_host(given)
            if has_out and given.get("out") is not None and not is_on_gpu(given["out"]):
                raise TypeError("out must be on the GPU, as the image is")
            leader = given[first] = to_gpu(leader)
            if leader.data.device_id != cp.cuda.runtime.getDevice():
                with leader.device:
                    return function(**given)  # type: ignore[call-arg]
            for name in arrays:
                if name != first and given.get(name) is not None:
                    given[name] = to_gpu(given[name])
            return on_gpu(**given)  # type: ignore[call-arg]

        return on_either_side(function)

    return decorate


def _gives_single(image: Any) -> bool:
    return image is None or float_type(getattr(image, "dtype", FLOAT64)) == FLOAT32


def _narrowing(on_gpu: Callable[P, R], signature: inspect.Signature, name: str) -> Callable[P, R]:
    position = list(signature.parameters).index(name)

    @functools.wraps(on_gpu)
    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        result = on_gpu(*args, **kwargs)
        image = args[position] if position < len(args) else kwargs.get(name)
        return narrowed(result) if is_single() and _gives_single(image) else result

    return function
