"""When a device last started, from its list of sessions (RFC 6022). Its clock may be wrong, so only spans count."""

from contextlib import suppress
from datetime import datetime

from forelight.errors import RefusedError
from forelight.netconf.fencing import MONITORING
from forelight.netconf.session import Session
from forelight.netconf.xml import leaves

_FILTER = (
    f'<netconf-state xmlns="{MONITORING}"><sessions/><statistics><netconf-start-time/></statistics></netconf-state>'
)


def started_s(session: Session) -> float | None:
    """On our own clock. None if the device does not tell."""
    if session.revision("ietf-netconf-monitoring"):
        with suppress(RefusedError, ValueError, TypeError):
            data, (number, opened_s) = session.get(_FILTER), session.login
            started = datetime.fromisoformat(data.findtext("*/{*}statistics/{*}netconf-start-time", "").strip())
            for entry in map(leaves, data.iterfind("*/{*}sessions/{*}session")):
                if entry.get("session-id") == number:
                    return opened_s - (datetime.fromisoformat(entry.get("login-time", "")) - started).total_seconds()
    return None
