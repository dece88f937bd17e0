"""The provider inside the loop's process, where it shares the open sessions and the write gate."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import grpc
from tf.gen.tfplugin_pb2_grpc import add_ProviderServicer_to_server
from tf.provider import ProviderServicer

from forelight.drivers.context import Context
from forelight.drivers.terraform import PROVIDER_ADDRESS
from forelight.drivers.terraform.operations import Operations
from forelight.drivers.terraform.provider import ForelightProvider
from forelight.errors import RefusedError
from forelight.network.inventory import Service
from forelight.network.lightpath import DeviceObject, Lightpath
from forelight.restoration.roles import Position, Progress, Work

MAX_COMMANDS_AT_ONCE = 128
Result = TypeVar("Result")


class Assignment:
    """What the driver has sent Terraform to do. Its outcome comes back here, since Terraform passes on only text."""

    def __init__(self, work: Work | None) -> None:
        self.work = work
        self.may_write = False
        self.progress: Progress | None = None
        self.error: BaseException | None = None
        self._context = copy_context()
        self._running = Lock()

    def run(self, call: Callable[[], Result]) -> Result:
        """As if the driver's own thread did it, so that the restoration's meter is charged."""
        with self._running:
            return self._run(call)

    def write(self, call: Callable[[], Progress]) -> Progress:
        with self._running:
            if not self.may_write:
                raise RefusedError("no inspected plan allows this change")
            self.progress = self._run(call)
            return self.progress

    def end(self) -> None:
        """Waits for what a killed Terraform left under way, which must not race with the next step."""
        with self._running:
            self.may_write = False

    def _run(self, call: Callable[[], Result]) -> Result:
        try:
            return self._context.run(call)
        except BaseException as error:
            self.error = error
            raise RefusedError(str(error)) from None


class ResidentOperations(Operations):
    """It does nothing but the driver's assignments, whoever else finds the socket."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._assignments: dict[tuple[str, str], Assignment] = {}

    @contextmanager
    def assignment(self, resource_type: str, name: str, work: Work | None) -> Iterator[Assignment]:
        assignment = self._assignments[resource_type, name] = Assignment(work)
        try:
            yield assignment
        finally:
            del self._assignments[resource_type, name]
            assignment.end()

    def make(self, lightpath: Lightpath, *, staged: bool, settle: bool, is_new: bool) -> Lightpath:
        assignment, work = self._work(lightpath.name)
        return assignment.write(partial(self.paths.stage if staged else self.paths.make, work)).built or lightpath

    def remove(self, lightpath: Lightpath, objects: Mapping[str, str]) -> None:
        assignment, work = self._work(lightpath.name)
        assignment.write(partial(self.paths.remove, work))

    def lightpath(self, attributes: Mapping[str, Any]) -> Lightpath:
        """Its service may have been renamed, or have left the config, since its state was written."""
        return self.look_up(attributes["name"])

    def look_up(self, import_id: str) -> Lightpath:
        return self._work(import_id)[1].lightpath

    def find(self, lightpath: Lightpath) -> tuple[DeviceObject, ...]:
        """Only an import asks. It is for a removal, which one unreachable device must not hold up."""
        return self.look_up(lightpath.name).objects

    def positions(self, service: Service) -> tuple[Position, Position]:
        return self._assignment("forelight_selector", service.name).run(partial(self.selector.read, service))

    def set_selector(self, service: Service, members: Collection[str] | None, selected: Sequence[str] | None) -> None:
        set_selector = partial(super().set_selector, service, members, selected)
        self._assignment("forelight_selector", service.name).write(lambda: set_selector() or Progress())

    def admit(self, service: Service, path: Lightpath) -> None:
        """The reconciler has verified it."""

    def _assignment(self, resource_type: str, name: str) -> Assignment:
        if assignment := self._assignments.get((resource_type, name)):
            return assignment
        raise RefusedError(f"the loop has asked for nothing about {name}")

    def _work(self, name: str) -> tuple[Assignment, Work]:
        assignment = self._assignment("forelight_lightpath", name)
        assert assignment.work
        return assignment, assignment.work


class ResidentProvider:
    def __init__(self, operations: ResidentOperations, socket: Path) -> None:
        """The socket has no authentication, so its folder must be private."""
        self._servicer = ProviderServicer(ForelightProvider(lambda _: operations))
        self._socket = socket
        self._threads = ThreadPoolExecutor(MAX_COMMANDS_AT_ONCE, "forelight-provider")
        self._server: grpc.Server | None = None

    @property
    def environment(self) -> dict[str, str]:
        address = {"Network": "unix", "String": str(self._socket)}
        # `Test` keeps Terraform from killing the process when it has done.
        plugin = {"Protocol": "grpc", "ProtocolVersion": 6, "Pid": os.getpid(), "Test": True, "Addr": address}
        return {"TF_REATTACH_PROVIDERS": json.dumps({PROVIDER_ADDRESS: plugin})}

    def keep_up(self) -> None:
        """A server that stops takes its socket with it."""
        if self._server and self._socket.is_socket():
            return
        self._stop()
        self._server = grpc.server(self._threads)
        add_ProviderServicer_to_server(self._servicer, self._server)
        self._server.add_insecure_port(f"unix:{self._socket}")
        self._server.start()

    def close(self) -> None:
        self._stop()
        self._threads.shutdown(wait=False)

    def _stop(self) -> None:
        if self._server:
            self._server.stop(None).wait(1)
