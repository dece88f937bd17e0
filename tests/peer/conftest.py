"""Debian's netconfd behind a private sshd on loopback: a NETCONF server that shares nothing with Forelight."""

import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import asyncssh
import pytest

# netconfd cannot compile these statements, so they are taken out of its copy of the schemas.
_WORKAROUNDS = {
    "device": [
        (r'(uses port-name \{)\s*refine "?circuit-pack-name"? \{[^}]*\}', r"\1"),
        (r"container org-openroadm-device \{", r'\g<0> presence "so that an empty device is valid";'),
    ],
    "otn-odu-interfaces": [(r'refine "?opu/[^{]*\{[^}]*\}', "")],
    "maintenance-testsignal": [(r"(rpc-status;)\s*mandatory true;", r"\1")],
}
_COUNTER = ".yuma/startup-cfg-txid.txt"
_MODULES = re.compile(r"org-openroadm-(device|pm|prot-otn-linear-aps|.*interfaces)(?=@)")


class Peers:
    """Starts servers that all have one host key, and take one client key."""

    def __init__(self, folder, tools, schemas, stack):
        self._folder, self._tools, self._schemas, self._stack = folder, tools, schemas, stack
        self.key_file, self.known_hosts = folder / "client", folder / "known_hosts"
        for name in ("host", "client"):
            key = asyncssh.generate_private_key("ssh-ed25519")
            key.write_private_key(folder / name)
            key.write_public_key(folder / f"{name}.pub")
            (folder / name).chmod(0o600)
        self.known_hosts.write_text(f"127.0.0.1 {(folder / 'host.pub').read_text()}")
        self._waiting = []

    def start(self, release, target):
        """Returns its port. It is ready after `wait`."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        schemas, inner = self._copy_schemas(release), self._folder / f"{port}.sock"
        modules = sorted(found[0] for file in schemas.iterdir() if (found := _MODULES.match(file.name)))
        # Without a transaction counter at home it shares the user's, and cannot start while another rewrites that.
        home = self._folder / str(port)
        (home / ".yuma").mkdir(parents=True)
        (home / _COUNTER).write_text("0\n")
        netconfd = {
            "home": home,
            "modpath": f"{schemas}:/usr/share/yuma/modules",
            "superuser": "root",
            "target": target,
            "port": port,
            "ncxserver-sockname": inner,
        }
        options = [f"--{name}={value}" for name, value in netconfd.items()] + [f"--module={name}" for name in modules]
        self._run(port, "netconfd", "--no-startup", *options)
        subsystem = f"{self._tools['netconf-subsystem']} --ncxserver-sockname={port}@{inner}"
        sshd = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": self._folder / "host",
            "AuthorizedKeysFile": self._folder / "client.pub",
            "AuthenticationMethods": "publickey",
            "StrictModes": "no",
            "PidFile": "none",
            "DisableForwarding": "yes",
            "Subsystem": f"netconf {subsystem}",
            "ForceCommand": subsystem,
        }
        self._run(port, "sshd", "-D", "-e", "-f", os.devnull, *(f"-o{name} {value}" for name, value in sshd.items()))
        self._waiting.append((port, inner))
        return port

    def wait(self):
        deadline_s = time.monotonic() + 120
        for port, inner in self._waiting:
            log = self._folder / f"{port}.log"
            while not (inner.exists() and "Server listening" in log.read_text()):
                assert time.monotonic() < deadline_s, log.read_text()[-3000:]
                time.sleep(0.05)

    def counters(self):
        """The servers' transaction counters, of which each must have its own."""
        return [int(file.read_text()) for file in self._folder.glob(f"*/{_COUNTER}")]

    def _run(self, port, tool, *arguments):
        with (self._folder / f"{port}.log").open("a") as log:
            process = subprocess.Popen(
                [self._tools[tool], *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env={"HOME": str(self._folder)},
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)

    def _copy_schemas(self, release):
        copy = self._folder / release
        if not copy.exists():
            copy.mkdir()
            for file in (self._schemas / f"openroadm-device-{release}").glob("*.yang"):
                text = file.read_text(encoding="utf-8")
                for pattern, replacement in _WORKAROUNDS.get(
                    file.name.split("@")[0].removeprefix("org-openroadm-"), ()
                ):
                    text = re.sub(pattern, replacement, text)
                (copy / file.name).write_text(text, encoding="utf-8")
        return copy


@pytest.fixture
def peers(reference, system_tool):
    tools = {name: system_tool(name) for name in ("netconfd", "netconf-subsystem", "sshd")}
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("sshd needs root")
    Path("/run/sshd").mkdir(exist_ok=True)
    # pytest's own folders have paths that are too long for a Unix socket.
    with tempfile.TemporaryDirectory(prefix="peer") as folder, ExitStack() as stack:
        yield Peers(Path(folder), tools, reference / "yang", stack)
