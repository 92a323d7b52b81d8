"""A program that outlives Scholiast, to clean up after the commands that were running when it was killed.

Each line of standard input is `[record_path, process_group_id]`. End of file means that Scholiast has exited.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from scholiast.agent.sandbox.process import kill_session
from scholiast.agent.sandbox.recovery import quarantine_workspace_root, recover_commands

_EXIT_DELAY_SECONDS = 0.05  # for the killed processes to exit


def main() -> None:
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):  # a service manager signals every process
        signal.signal(signal_number, signal.SIG_IGN)
    os.write(sys.stdout.fileno(), b"\n")  # ready
    commands: dict[Path, int | None] = {}  # the process group of each record_path
    for line in sys.stdin:
        record_path, group_id = json.loads(line)
        commands[Path(record_path)] = group_id
        commands = {path: group for path, group in commands.items() if path.exists()}
    for record_path, group_id in commands.items():
        if group_id:
            kill_session(group_id)
        with suppress(OSError, ValueError):
            quarantine_workspace_root(record_path)
    if commands:
        time.sleep(_EXIT_DELAY_SECONDS)
    for home in {record_path.parent.parent for record_path in commands}:
        recover_commands(home)


if __name__ == "__main__":
    main()
