"""The shell of a router, opened when it is first used and again after it is lost."""

from collections.abc import Iterable, Mapping

from forelight.drivers.context import Context
from forelight.errors import ForelightError, UnreachableError
from forelight.netconf.session import BackOff
from forelight.network.ip_layer import IpRouter
from forelight.scheduling.metering import metered_block
from forelight.scheduling.waiting import Turns
from forelight.ssh.dialer import Dialer
from forelight.ssh.shell import Outcome, Shell


class RouterShell:
    def __init__(self, context: Context, dialer: Dialer, router: IpRouter) -> None:
        self._dialer, self.router, self._login = dialer, router, router.login or context.config.login
        self._back_off, self._last_cause, self._opening = BackOff(context.scheduler.clock), "", Turns()
        self._shell: Shell | None = None
        self._is_closed = False

    def run(self, script: str, *, writes: bool = False) -> Outcome:
        shell = self._open()
        try:
            with metered_block(self.router.name, script.encode() if writes else None):
                outcome = shell.run(script)
        except UnreachableError as error:
            self._shell = None if self._shell is shell else self._shell
            raise self._failed(error) from None
        self._back_off.reset()
        return outcome

    def write(self, script: str) -> Outcome:
        return self.run(script, writes=True)

    def close(self) -> None:
        self._is_closed = True
        if shell := self._shell:
            shell.close()

    def _open(self) -> Shell:
        with self._opening:
            if self._shell is None and not (self._back_off.waiting or self._is_closed):
                try:
                    self._shell = Shell(self._dialer, str(self.router.host), self.router.port or 22, self._login)
                except ForelightError as error:
                    raise self._failed(error) from None
            if self._is_closed:
                self.close()
            if (shell := self._shell) is None:
                raise UnreachableError(self._last_cause or f"{self.router.name}: the session is closed")
            return shell

    def _failed(self, error: ForelightError) -> UnreachableError:
        self._back_off.fail()
        self._last_cause = f"{self.router.name}: {error}"
        return UnreachableError(self._last_cause)


def shells_of(
    context: Context, routers: Iterable[IpRouter], before: Mapping[str, RouterShell]
) -> dict[str, RouterShell]:
    config = context.config
    logins = [config.login, *(one.login for one in config.devices), *(one.login for one in config.ip.routers)]
    dialer = Dialer(filter(None, logins), config.known_hosts, config.request_timeout_s)
    kept = {shell.router: shell for shell in before.values()}
    return {router.name: kept.get(router) or RouterShell(context, dialer, router) for router in routers}
