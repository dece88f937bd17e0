"""What Forelight asks of one device, in that device's encoding and origin."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from forelight.errors import UnreachableError
from forelight.gnmi.channel import Channel, StatusError
from forelight.gnmi.paths import ANY, Path, Step, path_message, pb
from forelight.gnmi.values import parsed, typed_value
from forelight.network.inventory import GnmiSettings


class Requests:
    """It begins by asking for the device's capabilities. One that will not tell is taken to have all."""

    def __init__(self, channel: Channel, settings: GnmiSettings, timeout_s: float) -> None:
        self.channel, self.settings, self.timeout_s = channel, settings, timeout_s
        offered = self.capabilities()
        self.models: dict[str, str] = {model.name: model.version for model in offered.supported_models}
        has = {name for name in ("PROTO", "JSON_IETF", "JSON") if getattr(pb, name) in offered.supported_encodings}
        if offered.supported_encodings and not has and not settings.encoding:
            raise UnreachableError("it offers neither PROTO nor JSON_IETF")

        def first_of(*names: str) -> int:
            chosen = (settings.encoding or "").upper() or next((name for name in names if name in has), names[0])
            return int(getattr(pb, chosen))

        # Most devices stream in PROTO, but take and give whole trees only in JSON_IETF.
        self._streamed = first_of("PROTO", "JSON_IETF", "JSON")
        self._whole = first_of("JSON_IETF", "PROTO", "JSON")
        self._prefix = pb.Path(target=settings.target) if settings.target else None
        self._has_get = True
        self._patchy: set[Path] = set()
        self._gets: dict[tuple[Path, ...], bytes] = {}

    def capabilities(self) -> Any:
        try:
            return parsed(pb.CapabilityResponse, self.channel.call("Capabilities", b"", self.timeout_s)())
        except StatusError as error:
            if error.code != "UNIMPLEMENTED":
                raise
        return pb.CapabilityResponse()

    def get(self, paths: Sequence[Path], timeout_s: float) -> Callable[[], bytes]:
        """Returns the wait for one `GetResponse` with all that the device has of these, and perhaps more.

        One path that it lacks fails a whole `Get`. From then on, that kind of path has a `Get` of its own.
        """
        sure = tuple(path for path in paths if _kind(path) not in self._patchy)
        patchy = _by_kind(path for path in paths if _kind(path) in self._patchy)
        asked = [(group, self._ask(group, timeout_s)) for group in (sure, *map(_as_one, patchy)) if group]

        def gather() -> bytes:
            responses, refusals = [], []
            for group, answer in asked:
                try:
                    responses.append(answer())
                except StatusError as error:
                    if not error.is_about_the_path:
                        raise
                    if len(kinds := _by_kind(group)) == 1:
                        self._patchy.add(_kind(group[0]))
                        kinds = [_as_one(group)]
                    if len(group) == 1:
                        refusals.append(error)
                    else:
                        asked.extend((part, self._ask(part, timeout_s)) for part in kinds)
            codes = {error.code for error in refusals}
            if responses or not refusals or "NOT_FOUND" in codes:
                return b"".join(responses)
            if self._has_get and codes == {"UNIMPLEMENTED"}:
                self._has_get, self._patchy = False, set()
                return self.get(paths, timeout_s)()
            raise refusals[0]

        return gather

    def set(self, changes: Mapping[Path, str | None], timeout_s: float) -> Callable[[], None]:
        """All or nothing. None deletes."""
        request = pb.SetRequest(prefix=self._prefix)
        for path, text in changes.items():
            if text is None:
                request.delete.append(self._path(path))
            else:
                request.update.add(path=self._path(path), val=typed_value(path[-1].name, text, self._whole != pb.PROTO))
        answer = self.channel.call("Set", request.SerializeToString(), timeout_s)

        def check() -> None:
            response = parsed(pb.SetResponse, answer())
            # Before gNMI 0.4, a refusal came inside the response.
            for error in (response.message, *(result.message for result in response.response)):
                if error.code:
                    raise StatusError("UNKNOWN", error.message)

        return check

    def subscription(self, intervals_s: Iterable[tuple[Path, float | None]], mode: str = "STREAM") -> bytes:
        """A path without an interval is sent when it changes."""
        wanted = pb.SubscriptionList(prefix=self._prefix, mode=mode, encoding=self._streamed)
        for path, interval_s in intervals_s:
            one = wanted.subscription.add(path=self._path(path))
            if mode == "STREAM":
                one.mode, one.sample_interval = (
                    pb.SAMPLE if interval_s else pb.ON_CHANGE,
                    round(1e9 * (interval_s or 0)),
                )
        return bytes(pb.SubscribeRequest(subscribe=wanted).SerializeToString())

    def _ask(self, paths: tuple[Path, ...], timeout_s: float) -> Callable[[], bytes]:
        if not self._has_get:
            return lambda: self._once(paths, timeout_s)
        if (request := self._gets.get(paths)) is None:
            message = pb.GetRequest(prefix=self._prefix, path=map(self._path, paths), encoding=self._whole)
            request = self._gets[paths] = message.SerializeToString()
        return self.channel.call("Get", request, timeout_s)

    def _once(self, paths: tuple[Path, ...], timeout_s: float) -> bytes:
        """For a device or a collector that has only `Subscribe`."""
        response = pb.GetResponse()

        def take(message: bytes) -> bool:
            said = parsed(pb.SubscribeResponse, message)
            response.notification.append(said.update)
            return bool(said.sync_response)

        request = self.subscription(((path, None) for path in paths), "ONCE")
        self.channel.subscribe(request, take, lambda _: None, timeout_s)()
        return bytes(response.SerializeToString())

    def _path(self, path: Path) -> Any:
        return path_message(path, self.settings.origin)


@lru_cache(maxsize=16_384)
def _kind(path: Path) -> Path:
    """The same path in every entry of its lists."""
    return tuple(Step(name, tuple((key, ANY) for key, _ in keys)) for name, keys in path)


def _by_kind(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    groups: dict[Path, list[Path]] = {}
    for path in paths:
        groups.setdefault(_kind(path), []).append(path)
    return [tuple(group) for group in groups.values()]


def _as_one(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    return paths if len(paths) == 1 else (_kind(paths[0]),)
