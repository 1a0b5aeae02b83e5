"""What is installed."""

from importlib.util import find_spec

from cucim import _native

__version__ = _native.version
__git_commit__ = _native.git_commit


def is_available(module_name: str = "") -> bool:
    """Whether ``"clara"``, ``"skimage"`` or ``"core"`` can be used; any other name asks for all.

    None of them needs a GPU. ``cucim doctor`` says whether there is one.
    """
    return module_name == "clara" or find_spec("skimage") is not None
