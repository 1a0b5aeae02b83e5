from ._blobs import binary_blobs

__all__ = ["binary_blobs"]
