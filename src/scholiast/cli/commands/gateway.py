"""The `gateway` command."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from scholiast.cli.context import get_expert_option

if TYPE_CHECKING:
    from scholiast.gateway.service import Gateway


@click.command("gateway")
def start_gateway() -> None:
    """Answer messages on Telegram, Slack, Discord and email.

    It serves each table under [gateway] in the settings, until Ctrl-C.
    """
    import asyncio

    from scholiast.cli.log_output import enable_log_messages
    from scholiast.expert import Expert
    from scholiast.gateway.service import Gateway

    enable_log_messages()
    with Expert.open(get_expert_option()) as expert, suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_serve_until_terminated(Gateway(expert)))


async def _serve_until_terminated(gateway: Gateway) -> None:
    import asyncio
    import signal

    task = asyncio.current_task()
    assert task
    with suppress(NotImplementedError):  # on Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    await gateway.serve()
