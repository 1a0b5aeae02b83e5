from ._label import label

__all__ = ["label"]
