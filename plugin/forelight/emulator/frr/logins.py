"""SSH to the FRR routers, each on a loopback port of its own."""

import asyncio
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import asyncssh

from forelight.emulator.frr.namespaces import FrrNetwork
from forelight.emulator.ssh import LOOPBACK
from forelight.host.atomic import PRIVATE, write_atomically
from forelight.network.ip_layer import IpRouter
from forelight.network.logins import Login


class Logins(NamedTuple):
    routers: tuple[IpRouter, ...]
    known_hosts: str
    """Lines to add to the file."""


@contextmanager
def serve_logins(network: FrrNetwork, folder: Path) -> Iterator[Logins]:
    """Only the key that it writes into `folder` can log in."""
    host_key, key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    write_atomically(key_file := folder / f"router-key-{secrets.token_hex(4)}", key.export_private_key(), PRIVATE)
    listening, stop = Future[dict[str, int]](), Future[None]()

    async def run() -> None:
        async with AsyncExitStack() as servers:
            ports = {}
            for router in network.addresses:
                server = await asyncssh.listen(
                    LOOPBACK,
                    0,
                    server_host_keys=[host_key],
                    authorized_client_keys=asyncssh.import_authorized_keys(key.export_public_key().decode()),
                    process_factory=partial(_run_on, network.inside(router)),
                    encoding=None,
                    allow_pty=False,
                    agent_forwarding=False,
                    gss_host=None,
                )
                servers.callback(server.close)
                ports[router] = server.get_port()
            listening.set_result(ports)
            await asyncio.wrap_future(stop)

    def serve() -> None:
        try:
            asyncio.run(run())
        except OSError as error:
            listening.set_exception(error)

    thread = threading.Thread(target=serve, name="router logins", daemon=True)
    thread.start()
    try:
        ports, login, public = listening.result(), Login(key_file=key_file, agent=False), host_key.export_public_key()
        yield Logins(
            tuple(
                IpRouter(name=name, speaks="frr", host=LOOPBACK, port=port, login=login) for name, port in ports.items()
            ),
            "".join(f"[{LOOPBACK}]:{port} {public.decode()}" for port in ports.values()),
        )
    finally:
        stop.set_result(None)
        thread.join()


async def _run_on(inside: list[str], client: asyncssh.SSHServerProcess[bytes]) -> None:
    pipe, command = asyncio.subprocess.PIPE, client.command or "sh"
    child = await asyncio.create_subprocess_exec(
        *inside, "sh", "-c", command, stdin=pipe, stdout=pipe, start_new_session=True
    )
    assert child.stdin
    try:
        await client.redirect(stdin=child.stdin, stdout=child.stdout)
        await client.wait_closed()
    finally:
        child.stdin.close()
        await child.wait()
