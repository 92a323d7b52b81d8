"""A SOCKS5 proxy (RFC 1928) that carries all of Chromium's connections, including WebSockets and those of workers."""

import asyncio
import ipaddress
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress

from scholiast.agent.browser.policy import NetworkPolicy
from scholiast.core.errors import ScholiastError

_NO_AUTHENTICATION_REPLY = b"\x05\x00"
_SUCCESS_REPLY = b"\x05\x00\x00\x01" + bytes(6)
_REFUSAL_REPLY = b"\x05\x02\x00\x01" + bytes(6)
_DOMAIN_ADDRESS_TYPE = 3
_IPV4_ADDRESS_TYPE = 1
_CHUNK_BYTES = 1 << 16
_CONNECT_TIMEOUT_SECONDS = 10


class PolicyProxy:
    """Connects only to the addresses that `policy` returns. An open connection ends once its host is not reachable."""

    def __init__(self, policy: NetworkPolicy) -> None:
        self._policy = policy

    async def start_server(self) -> asyncio.Server:
        return await asyncio.start_server(self._serve_client, "127.0.0.1", 0)

    async def _serve_client(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.CancelledError):
            host, port = await _read_destination(reader, writer)
            try:
                remote_reader, remote_writer = await self._connect_to_host(host, port)
            except ScholiastError, OSError:
                writer.write(_REFUSAL_REPLY)
                return
            writer.write(_SUCCESS_REPLY)
            await asyncio.gather(
                self._forward_bytes(host, reader, remote_writer), self._forward_bytes(host, remote_reader, writer)
            )

    async def _connect_to_host(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        for address in await self._policy.get_connection_addresses(host):
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_TIMEOUT_SECONDS)
        raise ConnectionError(f"No address of {host} accepts a connection on port {port}.")

    async def _forward_bytes(self, host: str, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while (chunk := await reader.read(_CHUNK_BYTES)) and self._policy.is_host_reachable(host):
                writer.write(chunk)
                await writer.drain()


async def _read_destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    """Complete the handshake, and return the host and the port of the client's CONNECT request."""
    _version, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(_NO_AUTHENTICATION_REPLY)
    *_, address_type = await reader.readexactly(4)
    if address_type == _DOMAIN_ADDRESS_TYPE:
        [length] = await reader.readexactly(1)
        host = (await reader.readexactly(length)).decode("ascii")
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(4 if address_type == _IPV4_ADDRESS_TYPE else 16)))
    return host, int.from_bytes(await reader.readexactly(2))
