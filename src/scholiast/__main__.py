"""The entry point of the `scholiast` command. It keeps start-up and exit fast."""

import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Imports create many objects and no garbage, and collecting during them costs a fifth of the start-up time.
    gc.set_threshold(200_000, 10, 10)
    from scholiast.cli.main import scholiast
    from scholiast.core.identity import act_as, get_process_actor

    exit_code = 0
    try:
        with act_as(get_process_actor()):
            scholiast(prog_name="scholiast")
    except SystemExit as exit_request:
        exit_code = int(exit_request.code or 0)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except BrokenPipeError:
        exit_code = 1
    # Everything is saved and closed, and the interpreter's shutdown would take longer than most commands.
    os._exit(exit_code)


if __name__ == "__main__":
    main()
