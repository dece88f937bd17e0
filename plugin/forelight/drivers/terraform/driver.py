"""The Terraform driver. Plans create, select and delete; levelling and fading go straight to the devices."""

from collections.abc import Callable, Mapping

from forelight.drivers.context import Context
from forelight.drivers.inspection import NetconfInspector
from forelight.drivers.terraform.archive import PlanArchive
from forelight.drivers.terraform.changes import Change
from forelight.drivers.terraform.operations import PortPair
from forelight.drivers.terraform.options import read_options
from forelight.drivers.terraform.program import TerraformError
from forelight.drivers.terraform.resident import ResidentOperations
from forelight.drivers.terraform.states import States
from forelight.errors import DeviceError, WritesStoppedError
from forelight.network.inventory import Service
from forelight.network.lightpath import DeviceObject, Lightpath
from forelight.network.plant import Fibre
from forelight.restoration.roles import Drivers, Position, Progress, Work

AWAIT_LEAD_S = 1.0
RETRY_OPEN_S = 60.0

Apply = Callable[[Change], Progress]


def build_drivers(context: Context) -> Drivers:
    options = read_options(context.config)
    operations = ResidentOperations(context)
    states = States(context, options, operations)
    archive = options.git_repository and PlanArchive(context, options.git_repository)

    def apply(change: Change) -> Progress:
        progress = states.apply(change)
        if archive and progress.plan:
            archive.add(change, progress.plan)
        return progress

    def open_early() -> float | None:
        try:
            states.open()
        except WritesStoppedError:
            return AWAIT_LEAD_S
        except TerraformError as error:
            context.events.emit("terraform.error", context.scheduler.clock.now_s(), "terraform", reason=str(error))
            return RETRY_OPEN_S
        return None

    context.scheduler.run("terraform-open", open_early, AWAIT_LEAD_S)
    selector = TerraformSelector(context, operations, states, apply)
    inspector = NetconfInspector(context, operations.selector)
    return Drivers(TerraformPaths(operations, states, apply, selector), selector, inspector)


class TerraformSelector:
    def __init__(self, context: Context, operations: ResidentOperations, states: States, apply: Apply) -> None:
        self._scheduler = context.scheduler
        self._operations = operations
        self._states = states
        self._apply = apply
        self._expected: dict[str, Change] = {}
        self._reported: set[str] = set()

    def read(self, service: Service) -> tuple[Position, Position]:
        a, z = self._operations.selector.read(service)
        # The loop reads the selectors of every lit standby now and then, so each always has its plan ready.
        for line in self._operations.lines(service):
            if all(port in end.members and port != end.active for port, end in zip(line, (a, z), strict=True)):
                self.expect_switch(service.name, line)
        return a, z

    def join(self, service: Service, lightpath: Lightpath) -> Progress:
        members = {port for end in self._operations.selector.read(service) for port in end.members}
        progress = Progress()
        if not members.issuperset(lightpath.ports):
            progress = self._apply(Change.of_members("join", service.name, members.union(lightpath.ports)))
        self.expect_switch(service.name, lightpath.ports)
        return progress

    def switch(self, service: Service, lightpath: Lightpath) -> Progress:
        self._expected.pop(service.name, None)
        return self._apply(Change.of_selection(service.name, lightpath.ports))

    def leave(self, service: Service, lightpath: Lightpath) -> Progress:
        ends = self._operations.refuse_selected(service, lightpath)
        self._expected.pop(service.name, None)
        if not any(port in lightpath.ports for end in ends for port in end.members):
            return Progress()
        return self._apply(Change.of_members("leave", service.name, self._operations.plant.other_ports(lightpath)))

    def expect_switch(self, service: str, line: PortPair) -> None:
        """Plan and inspect in the background, so that the switch takes one apply."""
        change = Change.of_selection(service, line)
        if not self._states.is_prepared(change):
            self._expected[service] = change
            self._scheduler.run("terraform-plan", self._prepare_next)

    def _prepare_next(self) -> float | None:
        """One at a time and the newest first, so that a new leader's many standbys hold up no move."""
        try:
            service, change = self._expected.popitem()
        except KeyError:
            return None
        try:
            self._states.prepare(change)
            self._reported.discard(service)
        except WritesStoppedError:
            pass
        except DeviceError as error:
            if service not in self._reported:
                self._reported.add(service)
                self._states.report(change, error)
        return 0


class TerraformPaths:
    def __init__(
        self, operations: ResidentOperations, states: States, apply: Apply, selector: TerraformSelector
    ) -> None:
        self._netconf = operations.paths
        self._states = states
        self._apply = apply
        self._selector = selector

    def stage(self, work: Work) -> Progress:
        return self._apply(Change.of_lightpath("stage", work))

    def make(self, work: Work) -> Progress:
        if not work.shares_ports:
            self._selector.expect_switch(work.lightpath.service, work.lightpath.ports)
        return self._apply(Change.of_lightpath("make", work))

    def settle(self, work: Work) -> Progress:
        return self._netconf.settle(work)

    def remove(self, work: Work) -> Progress:
        change = Change.of_lightpath("remove", work)
        if work.stage >= len(work.lightpath.route):
            return self._apply(change)
        # Nothing fades before its plan has passed inspection.
        self._states.prepare(change)
        return self._netconf.remove(work)

    def find(self, lightpath: Lightpath) -> tuple[DeviceObject, ...]:
        return self._netconf.find(lightpath)

    def foreign_spectrum(self, device: str) -> Mapping[Fibre, int]:
        return self._netconf.foreign_spectrum(device)
