"""Where the ``cucim`` command starts."""

import gc
import os
import sys


def main() -> None:
    # `info` is over in a moment. OpenBLAS's threads and the collector would add a quarter to it.
    is_brief = sys.argv[1:2] == ["info"]
    if is_brief:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        gc.disable()
    from cucim._cli import main as run_command

    try:
        run_command(prog_name="cucim")
    finally:
        if is_brief:
            gc.freeze()


if __name__ == "__main__":
    main()
