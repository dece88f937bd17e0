"""The routers and their links. All of it is inside one user namespace, so it needs no root and touches no real network.

Each link is a bridge between two routers. Taking a port off the bridge stops the packets and leaves the carrier up, as
a fault on the line does behind a transponder.
"""

import shlex
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from forelight.emulator.ip_traffic import Igp
from forelight.errors import ForelightError

DAEMONS = Path("/usr/lib/frr")
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_UNSHARE = ("unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
_PRIVATE_FOLDERS = """
for folder in /run /etc/frr /var/tmp /var/lib/frr; do [ ! -d $folder ] || mount -t tmpfs none $folder || exit; done
printf 'root:x:0:\\nfrrvty:x:0:root\\n' >/run/group && mount --bind /run/group /etc/group
"""
_SEND_A_SOCKET = (
    "import socket, sys; own = socket.socket(type=socket.SOCK_DGRAM); own.bind((sys.argv[2], 0)); "
    "socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b'.'], [own.fileno()])"
)


class Port(NamedTuple):
    router: str
    interface: str


def obstacle() -> str | None:
    """Why this machine cannot run them."""
    if not (DAEMONS / "zebra").exists() or not all(shutil.which(one, path=_PATH) for one in ("ip", "vtysh", "nsenter")):
        return "real routers need Linux with FRR: apt install frr iproute2"
    trial = subprocess.run([*_UNSHARE, "ip", "link", "add", "type", "veth"], env={"PATH": _PATH}, capture_output=True)
    return (
        f"this machine allows no user namespace with links: {trial.stderr.decode().strip()}"
        if trial.returncode
        else None
    )


class FrrNetwork:
    def __init__(self, hub: "subprocess.Popen[str]", igp: Igp, links: Mapping[str, tuple[Port, Port]]) -> None:
        self.links, self._hub, self._lock = links, hub, threading.Lock()
        routers = sorted({port.router for ends in links.values() for port in ends})
        self.addresses = {router: f"10.255.0.{number}" for number, router in enumerate(routers, 1)}
        self.run(_PRIVATE_FOLDERS)
        for router in routers:
            self.run(_new_router(router, self.addresses[router], igp))
        for number, ends in enumerate(links.values()):
            self.run(f"ip link add name link{number} up type bridge mcast_snooping 0")
            for side, (router, interface) in enumerate(ends):
                self.run(
                    f"ip link add name port{number}-{side} up master link{number} type veth peer name {interface} "
                    f"netns {router}; ip -n {router} address add 10.0.{number}.{side + 1}/30 dev {interface}; "
                    f"ip -n {router} link set {interface} up"
                )
        for number, router in enumerate(routers, 1):
            interfaces = [port.interface for ends in links.values() for port in ends if port.router == router]
            self.configure(router, *_config(igp, number, interfaces))

    def run(self, script: str) -> str:
        assert self._hub.stdin
        assert self._hub.stdout
        with self._lock:
            print(f'( set -e; {script}\n) </dev/null 2>&1; echo "ended $?"', file=self._hub.stdin, flush=True)
            lines = []
            while (line := self._hub.stdout.readline()) and not line.startswith("ended "):
                lines.append(line)
        if line != "ended 0\n":
            raise ForelightError(f"the FRR routers failed: {''.join(lines).strip()}")
        return "".join(lines)

    def vtysh(self, router: str, *commands: str) -> str:
        return self.run(f"vtysh -N {router} {shlex.join(word for one in commands for word in ('-c', one))}")

    def configure(self, router: str, *commands: str) -> None:
        self.vtysh(router, "configure terminal", *commands)

    def let_pass(self, link: str, passes: bool) -> None:
        number = list(self.links).index(link)
        self.run(f"ip link set port{number}-0 {f'master link{number}' if passes else 'nomaster'}")

    def set_up(self, link: str, is_up: bool) -> None:
        """Both interfaces, as routers that know of a fault do."""
        state = "up" if is_up else "down"
        self.run("; ".join(f"ip -n {router} link set {interface} {state}" for router, interface in self.links[link]))

    def inside(self, router: str) -> list[str]:
        """What to put before a command, for it to run on the router."""
        hub = f"/proc/{self._hub.pid}/ns"
        spaces = [f"--user={hub}/user", f"--mount={hub}/mnt", f"--net={hub}/net", f"--pid={hub}/pid_for_children"]
        path = f"PATH=/run/bin/{router}:{_PATH}"
        return ["nsenter", "--preserve-credentials", *spaces, "env", "-i", path, "ip", "netns", "exec", router]

    def udp_socket(self, router: str) -> socket.socket:
        """Bound to the router's loopback address."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [sys.executable, "-c", _SEND_A_SOCKET, str(theirs.fileno()), self.addresses[router]]
            subprocess.run([*self.inside(router), *command], pass_fds=[theirs.fileno()], check=True)
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


@contextmanager
def frr_network(igp: Igp, links: Mapping[str, tuple[Port, Port]]) -> Iterator[FrrNetwork]:
    """The first process of the namespace reads from ours. So however ours ends, the routers end with it."""
    if problem := obstacle():
        raise ForelightError(problem)
    pipes = subprocess.PIPE
    with subprocess.Popen(
        [*_UNSHARE, "sh"], stdin=pipes, stdout=pipes, text=True, env={"PATH": _PATH}, start_new_session=True
    ) as hub:
        yield FrrNetwork(hub, igp, links)


def _new_router(name: str, address: str, igp: Igp) -> str:
    return f"""
        mkdir -p /run/frr/{name} /etc/frr/{name} /run/bin/{name}; touch /etc/frr/{name}/vtysh.conf
        printf '#!/bin/sh\\nexec %s -N {name} "$@"\\n' "$(command -v vtysh)" >/run/bin/{name}/vtysh
        chmod +x /run/bin/{name}/vtysh
        ip netns add {name}; ip -n {name} link set lo up; ip -n {name} address add {address}/32 dev lo
        ip netns exec {name} sh -c 'cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 | tee conf/*/rp_filter'
        for daemon in zebra bfdd {igp}d; do
            ip netns exec {name} {DAEMONS}/$daemon -N {name} -u root -g root -P 0 -f /dev/null -d >/dev/null
        done
    """


def _config(igp: Igp, number: int, interfaces: list[str]) -> list[str]:
    """BFD keeps its defaults. IS-IS may flood and compute once a second, where its default is 30 s."""
    if igp == "isis":
        system = ["lsp-gen-interval 1", "is-type level-2-only", f"net 49.0001.0000.0000.{number:04}.00"]
        commands = ["router isis core", *system, "exit", "interface lo", "ip router isis core", "isis passive", "exit"]
        own = ["ip router isis core", "isis network point-to-point", "isis hello-interval 1", "isis bfd"]
    else:
        system = [f"ospf router-id 10.255.0.{number}", "timers throttle lsa all 500", "timers lsa min-arrival 100"]
        commands = ["router ospf", *system, "exit", "interface lo", "ip ospf area 0", "exit"]
        own = ["ip ospf area 0", "ip ospf network point-to-point", "ip ospf hello-interval 1", "ip ospf bfd"]
        own += ["ip ospf dead-interval 10"]
    return commands + [command for name in interfaces for command in (f"interface {name}", *own, "exit")]
