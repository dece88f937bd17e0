"""Readings from live devices: polled over NETCONF or gNMI, and pushed when a port goes dark."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from threading import Lock

from forelight.clock import Clock
from forelight.errors import ForelightError, InputError, UnreachableError
from forelight.netconf.alarms import AlarmWatch, ports_without_signal
from forelight.netconf.gauges import ALARMED, CORRECTED, UNCORRECTABLE, Layout, Poll
from forelight.netconf.ports import Home, Resource, port_map_knowing
from forelight.netconf.readings import PmReader, best_gauges
from forelight.netconf.session import Session
from forelight.network.inventory import receiver
from forelight.network.modes import Mode
from forelight.scheduling.waiting import Turns
from forelight.telemetry.reading import BLOCKS_HOLD_S, READING_FIELDS, Reading
from forelight.telemetry.receiver import Receiver, Values, read_values

REPEAT_COUNTS_AFTER_S = 10.0
UNMEASURED_S = 3.0
ASK_FOR_ALARMS_S = 10.0


class NetconfSource:
    """Safe to call from several threads, also for one device.

    `modes` gives the mode of each subject that has one. It and `fleet` may change.
    """

    def __init__(
        self, fleet: Mapping[str, Session], clock: Clock, modes: Mapping[str, Mode], hold_s: float = BLOCKS_HOLD_S
    ) -> None:
        self._fleet, self._new_device = fleet, partial(_Device, clock=clock, modes=modes, hold_s=hold_s)
        self._devices = {name: self._new_device(session) for name, session in fleet.items()}
        self._changing = Lock()

    def read(self, device: str, /) -> list[Reading]:
        """One reading for each port, from one request.

        `time_s` is the clock just before the request that first showed these values, or when a stream brought them.
        A reading whose BER comes from
        a counter stands, with its old time, until the counter has run for long enough to give the next; until the
        first, it has no BER.

        `uncorrectable_blocks` is the rise since anyone's previous read, plus every rise seen in the `hold_s` before
        `time_s`. A first reading's rise is the whole count. So 0 means that the counter has not risen since a read
        at least `hold_s` earlier, or that it has never left 0, whoever else reads meanwhile. One block can show in
        several readings, so do not add them up. None means that the device has no such counter or, with
        `blocks_in_doubt`, that it doubts it.
        """
        return self._device(device).read()

    def subscribe(self, device: str, on_reading: Callable[[Reading], None], /) -> None:
        """Call it after every poll: it renews a lost subscription, and otherwise costs nothing. It never raises.

        `on_reading` runs on the transport's thread, and must not talk to the device.
        """
        with suppress(ForelightError):
            self._device(device).subscribe(on_reading)

    def _device(self, name: str) -> "_Device":
        with self._changing:
            if (session := self._fleet.get(name)) is None:
                raise UnreachableError(f"{name} is not in the config")
            if name not in self._devices or self._devices[name].session is not session:
                kept = {other: known for other, known in self._devices.items() if other in self._fleet}
                self._devices = kept | {name: self._new_device(session)}
            return self._devices[name]


class NewReadings:
    """Lets each measurement count once towards persistence."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, Reading]] = {}
        self._values = attrgetter(*READING_FIELDS)

    def filter(self, readings: Iterable[Reading]) -> list[Reading]:
        """Drop readings that are not newer, and repeats of the same values within 10 s. Dark ones always pass."""
        passed, known = [], self._last
        for reading in readings:
            last_s, last = known.get(reading.subject) or (-math.inf, reading)
            is_new = reading.time_s > last_s and (
                reading.pre_fec_ber != last.pre_fec_ber or not self._is_repeat(reading, last, last_s)
            )
            if is_new or reading.loss_of_signal:
                known[reading.subject] = reading.time_s if reading.time_s > last_s else last_s, reading
                passed.append(reading)
        return passed

    def _is_repeat(self, reading: Reading, last: Reading, last_s: float) -> bool:
        is_recent = reading.time_s - last_s < REPEAT_COUNTS_AFTER_S and not last.loss_of_signal
        return is_recent and bool(self._values(reading) == self._values(last))


def poll_once(session: Session) -> dict[str, Values]:
    """What a device says of each resource, under the resource's own name. Nothing is merged or derived."""
    poll = _reader_of(session).poll()
    resources = {}
    for name, gauges in best_gauges(poll.layout.gauges, _own_home).items():
        sound = [gauge for gauge in gauges if not gauge.suspect]
        values = read_values([gauge.field for gauge in sound], [poll.texts[gauge.value_at] for gauge in sound])
        resources[name] = {
            field: int(value) if field in (CORRECTED, UNCORRECTABLE) else value for field, value in values.items()
        }
    return resources


def _own_home(resource: Resource) -> Home:
    return Home(resource.name, 0)


class _Device:
    def __init__(self, session: Session, clock: Clock, modes: Mapping[str, Mode], hold_s: float) -> None:
        self.session = session
        self._clock = clock
        self._modes = modes
        self._hold_s = hold_s
        self._reader = _reader_of(session, self._went_dark)
        self._watch = AlarmWatch(session, clock, self._went_dark)
        self._on_reading: Callable[[Reading], None] | None = None
        self._lock = Turns()
        self._layout: Layout | None = None
        self._resources: set[Resource] = set()
        self._receivers: dict[str, Receiver] = {}
        self._alarms_asked_s = clock.now_s()
        self._alarmed: set[str] | None = None
        self._polls_begun = self._last_good_poll = 0

    def read(self) -> list[Reading]:
        polls_begun = self._polls_begun
        with self._lock:
            # Callers that queue up share the first poll that begins after they came.
            if self._last_good_poll <= polls_begun:
                self._polls_begun += 1
                poll = self._reader.poll()
                ports, mode_of = self._receivers.values(), self._modes.get
                is_new_layout = poll.layout is not self._layout
                if is_new_layout or any(port.mode is not mode_of(port.subject) for port in ports):
                    self._attach(poll.layout)
                self._update(poll)
                if is_new_layout:
                    self._note_alarms(poll)
                if poll.layout.has_port_map and poll.sent_s >= self._alarms_asked_s + ASK_FOR_ALARMS_S:
                    self._look_for_defects(poll.sent_s)
                self._last_good_poll = self._polls_begun
            return [port.reading for port in self._receivers.values() if port.reading is not None]

    def subscribe(self, on_reading: Callable[[Reading], None]) -> None:
        self._on_reading = on_reading
        self._watch.keep_up()

    def _attach(self, layout: Layout) -> None:
        resources = {gauge.resource for gauge in layout.gauges}
        home_of: Callable[[Resource], Home | None] = _own_home
        if layout.has_port_map and resources:
            # Read again whenever a resource appears, since a name that comes back may be on another port.
            home_of = port_map_knowing(self.session, resources - self._resources).home_of
        self._resources = resources
        receivers = {}
        for name, gauges in best_gauges((one for one in layout.gauges if one.field != ALARMED), home_of).items():
            if not all(gauge.suspect for gauge in gauges):
                subject = receiver(self.session.device.name, name)
                mode = self._modes.get(subject)
                if (port := self._receivers.get(name)) is None or port.mode is not mode:
                    port = Receiver(subject, mode, self._hold_s)
                port.attach(gauges)
                receivers[name] = port
        self._receivers, self._layout = receivers, layout

    def _update(self, poll: Poll) -> None:
        # Looking a BER up in a curve costs the same for one port as for all that share the mode.
        without_osnr: defaultdict[int, list[tuple[Receiver, Values]]] = defaultdict(list)
        for port in self._receivers.values():
            values = port.update(poll.texts, poll.sent_s)
            if values is None:
                continue
            if "osnr_db" not in values and port.mode and values.get("pre_fec_ber") and "loss_of_signal" not in values:
                without_osnr[id(port.mode)].append((port, values))
            else:
                port.show(values, poll.sent_s)
        for ports in without_osnr.values():
            mode = ports[0][0].mode
            assert mode
            osnrs_db = mode.osnr_db_from_ber([values["pre_fec_ber"] for _, values in ports]).tolist()
            for (port, values), osnr_db in zip(ports, osnrs_db, strict=True):
                port.show(values | {"osnr_db": osnr_db}, poll.sent_s)

    def _note_alarms(self, poll: Poll) -> None:
        """A new alarm is fresher than the samples, which may be 10 s old. The next sample with lock overrules it."""
        before, self._alarmed = self._alarmed, {one.resource.name for one in poll.layout.gauges if one.field == ALARMED}
        for name in (self._alarmed - before) & self._receivers.keys() if before is not None else ():
            self._receivers[name].has_defect = True
            self._receivers[name].show({"loss_of_signal": True}, poll.sent_s)

    def _look_for_defects(self, now_s: float) -> None:
        """A receiver without lock only stops counting, as a stale one does. The device's alarms tell them apart."""
        quiet = {
            name: port
            for name, port in self._receivers.items()
            if port.mode and port.reading and (port.has_defect or port.reading.measured_s < now_s - UNMEASURED_S)
        }
        self._alarms_asked_s = now_s
        without_signal = ports_without_signal(self.session) if quiet else set()
        for name, port in quiet.items():
            port.has_defect = name in without_signal
            if port.has_defect:
                port.show({"loss_of_signal": True}, now_s)

    def _went_dark(self, port: str) -> None:
        """A port that polls do not cover is left out, as no reading would ever say that its light is back."""
        if self._on_reading and (self._layout is None or port in self._receivers):
            subject = receiver(self.session.device.name, port)
            self._on_reading(Reading(subject=subject, time_s=self._clock.now_s(), loss_of_signal=True))


def _reader_of(session: Session, on_dark: Callable[[str], None] = lambda port: None) -> PmReader:
    for name, field in session.device.extensions.items():
        if field not in READING_FIELDS:
            raise InputError(
                f"device {session.device.name}: extension {name} stands for {field}, "
                f"which is not one of {', '.join(READING_FIELDS)}"
            )
    return PmReader(session, on_dark)
