"""Which data models a device speaks, going by its hello."""

from forelight.netconf.session import Session

_RELEASES = {"2018-10-19": "2.2.1", "2020-05-29": "7.1", "2025-09-26": "18.0"}


def lists(session: Session, namespace: str) -> bool:
    return any(namespace in capability for capability in session.capabilities)


def is_openconfig(session: Session) -> bool:
    """A YANG 1.1 module need not be in the hello. OpenConfig's are YANG 1.0, so a silent device is OpenROADM."""
    return lists(session, "openconfig.net/") and not lists(session, "org/openroadm/")


def dialect_name(session: Session) -> str:
    if is_openconfig(session):
        return "OpenConfig over gNMI" if session.device.protocol == "gnmi" else "OpenConfig"
    revision = session.revision("org-openroadm-device") or ""
    return f"OpenROADM {_RELEASES.get(revision, revision)}".strip()
