from cucim._gpu.precision import float_precision

__all__ = ["float_precision"]
