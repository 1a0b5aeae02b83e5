"""Which decoder did the work."""

from cucim import _native


def decoder_counts() -> dict[str, int]:
    """How many tiles each decoder has served in this process.

    The keys are ``"kernels"`` (anyCIM's GPU decoder), ``"rocjpeg"`` and ``"cpu"``. The counts only
    grow: subtract an earlier result to learn what one read used.
    """
    return _native.decoder_counts()
