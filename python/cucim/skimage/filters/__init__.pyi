from . import rank
from ._median import median

__all__ = ["median", "rank"]
