"""What an `<rpc-reply>` says. Devices drop namespaces, so names are matched without them."""

from functools import lru_cache

from forelight.errors import BusyError, RefusedError, UnreachableError
from forelight.netconf.xml import BadXmlError, Element, leaves, local_name, parse

_BUSY_TAGS = ("lock-denied", "in-use")
_MAX_MESSAGE_CHARACTERS = 500


def read_reply(device: str, operation: str, message: bytes) -> Element:
    """The reply, unless it holds an error. Warnings pass."""
    try:
        reply = parse(message)
    except BadXmlError as error:
        raise UnreachableError(f"{device}: cannot read the reply to {operation}: {error}") from None
    if local_name(reply) != "rpc-reply":
        raise UnreachableError(f"{device}: the answer to {operation} is not an rpc-reply")
    for problem in map(leaves, reply.iter("{*}rpc-error")):
        if problem.get("error-severity") != "warning":
            tag = problem.get("error-tag", "error")
            raise _refusal(device, operation, tag, problem.get("error-message", ""))
    return reply


def read_data(device: str, operation: str, message: bytes) -> Element:
    data = read_reply(device, operation, message).find("{*}data")
    if data is None:
        raise _refusal(device, operation, "the reply has no <data>")
    return data


@lru_cache(maxsize=1024)
def read_ok(device: str, operation: str, message: bytes) -> None:
    if read_reply(device, operation, message).find("{*}ok") is None:
        raise _refusal(device, operation, "the reply has no <ok/>")


def read_output(device: str, operation: str, message: bytes) -> Element:
    """An RPC answers with `<ok/>` or with output, in which OpenROADM puts its verdict as `status`."""
    reply = read_reply(device, operation, message)
    output = leaves(reply)
    if output.get("status") == "Failed":
        raise _refusal(device, operation, "Failed", output.get("status-message", ""))
    if not output.keys() - {"rpc-error"}:
        raise _refusal(device, operation, "the reply has neither <ok/> nor output")
    return reply


def _refusal(device: str, operation: str, tag: str, message: str = "") -> RefusedError:
    said = " ".join((f"{tag}: {message}" if message else tag)[:_MAX_MESSAGE_CHARACTERS].split())
    printable = "".join(filter(str.isprintable, said))
    return (BusyError if tag in _BUSY_TAGS else RefusedError)(f"{device} refused {operation}: {printable}")
