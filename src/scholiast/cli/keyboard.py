"""Reading single-key decisions from the terminal."""

import time
from collections.abc import Collection

import click

_DEBOUNCE_SECONDS = 1.0


def read_key(choices: Collection[str]) -> str:
    """Wait for one of the lowercase keys in `choices`. Input typed before the call is discarded."""
    while (key := click.getchar().lower()) not in choices:
        pass
    return key


def discard_repeated_keys() -> None:
    """Discard input until none arrives for `_DEBOUNCE_SECONDS`.

    The second press of a double press, or a held key, arrives after the next prompt is drawn, so flushing the input
    buffer once does not catch it.
    """
    from prompt_toolkit.input import create_input
    from prompt_toolkit.keys import Keys

    terminal = create_input(always_prefer_tty=True)
    with terminal.raw_mode():
        while True:
            time.sleep(_DEBOUNCE_SECONDS)
            key_presses = terminal.read_keys()
            if not key_presses:
                return
            if any(key_press.key == Keys.ControlC for key_press in key_presses):
                raise KeyboardInterrupt
