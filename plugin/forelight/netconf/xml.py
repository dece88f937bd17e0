"""Reading what devices send: no DTDs, no entities, and bounded size."""

import math
from typing import TypeAlias

from lxml import etree

from forelight.errors import DeviceError
from forelight.netconf.xml_repair import repaired

NETCONF = "urn:ietf:params:xml:ns:netconf:base:1.0"
NOTIFICATION = "urn:ietf:params:xml:ns:netconf:notification:1.0"
STREAMS = "urn:ietf:params:xml:ns:netmod:notification"
DEVICE = "http://org/openroadm/device"
PM = "http://org/openroadm/pm"
ALARM = "http://org/openroadm/alarm"
PLATFORM = "http://openconfig.net/yang/platform"
TRANSCEIVER = "http://openconfig.net/yang/platform/transceiver"
INTERFACES = "http://openconfig.net/yang/interfaces"
SYSTEM = "http://openconfig.net/yang/system"
TERMINAL_DEVICE = "http://openconfig.net/yang/terminal-device"
LINE_COMMON = "http://openconfig.net/yang/transport-line-common"
APS = "http://openconfig.net/yang/optical-transport-line-protection"
AMPLIFIER = "http://openconfig.net/yang/optical-amplfier"  # Misspelt in the standard.

DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>'

Element: TypeAlias = etree._Element


class BadXmlError(DeviceError):
    """A message cannot be read."""


def parse(message: bytes) -> Element:
    """The limits are libxml2's: 256 levels, and 10 MB in one text. The framing limits the whole message."""
    try:
        root = _parse(message.lstrip())
    except etree.XMLSyntaxError:
        try:
            root = _parse(repaired(message))
        except etree.XMLSyntaxError as error:
            raise BadXmlError(f"the XML is malformed: {error.msg}") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise BadXmlError("the XML has a DTD, which NETCONF forbids")
    return root


def _parse(message: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, collect_ids=False)
    try:
        return etree.fromstring(message, parser)
    except etree.XMLSyntaxError as error:
        if "XML_PARSE_HUGE" in error.msg or "huge text" in error.msg:
            raise BadXmlError("the XML is over the limit of 256 levels, or of 10 MB in one text") from None
        raise


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def leaves(element: Element) -> dict[str, str]:
    """The text of each child, by its name without the namespace."""
    return {local_name(child): (child.text or "").strip() for child in element}


def number(text: str | None) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def text_at(element: Element, path: str) -> str:
    """The text at a path such as `state/name`, in any namespace. Empty if there is none."""
    return element.findtext("{*}" + path.replace("/", "/{*}"), "").strip()
