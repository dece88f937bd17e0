"""A `Set`, as the one edit of the running configuration that it amounts to."""

from collections.abc import Sequence
from xml.sax.saxutils import escape, quoteattr

from forelight.emulator.gnmi.trees import step_of
from forelight.emulator.openconfig.model import ROOT
from forelight.emulator.xmltree import BASE, Node
from forelight.gnmi.channel import StatusError
from forelight.gnmi.paths import ANY, Path, matches, path_text

_AUGMENTS = {"aggregate-id": ROOT + "interfaces/aggregate", "ethernet": ROOT + "interfaces/ethernet"}


def edit_request(running: Sequence[Node], changes: Sequence[tuple[Path, str | None]]) -> bytes:
    """None deletes."""
    config = "".join(_edit(running, "", path, text, path) for path, text in changes)
    edit = f'<target><running/></target><config xmlns:nc="{BASE}">{config}</config>'
    return f'<rpc xmlns="{BASE}" message-id="1"><edit-config>{edit}</edit-config></rpc>'.encode()


def _edit(there: Sequence[Node], namespace: str, rest: Path, text: str | None, whole: Path) -> str:
    name, keys = rest[0]
    if any(value == ANY for _, value in keys) or not name.replace("-", "").isalnum():
        raise StatusError("INVALID_ARGUMENT", f"{path_text(whole)} is not the path of one node")
    node = next((one for one in there if matches(rest[0], step_of(one))), None)
    if node is None and (keys or not namespace):
        raise StatusError("NOT_FOUND", f"there is no {path_text(whole)}")
    if node and step_of(node) != rest[0]:
        raise StatusError("INVALID_ARGUMENT", f"{path_text(whole)} lacks a key of {name}")
    own, children = node.namespace if node else _AUGMENTS.get(name, namespace), node.children if node else ()
    inside = "".join(child.xml(own) for child in children if child.name in dict(keys))
    if rest[1:]:
        return f"<{name} xmlns={quoteattr(own)}>{inside}{_edit(children, own, rest[1:], text, whole)}</{name}>"
    operation = ' nc:operation="remove"' if text is None else ""
    return f"<{name} xmlns={quoteattr(own)}{operation}>{inside}{escape(text or '')}</{name}>"
