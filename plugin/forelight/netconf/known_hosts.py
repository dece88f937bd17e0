"""Which keys an OpenSSH known_hosts file holds for a device."""

import base64
import hmac
from contextlib import suppress
from pathlib import Path

from forelight.errors import InputError
from forelight.schema import MAX_DOCUMENT_BYTES


def entry_name(host: str, port: int) -> str:
    return host.lower() if port == 22 else f"[{host.lower()}]:{port}"


def trusted_keys(known_hosts: Path, host: str, port: int) -> dict[str, str]:
    """Each key, in base64, with its type. As in OpenSSH, lines for `[host]:port` hide those for the bare host.

    Only the lines of this host are decoded: paramiko's own reader takes quadratic time, and stops at a marker.
    """
    try:
        with known_hosts.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_DOCUMENT_BYTES + 1)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"cannot read {known_hosts}: {error.strerror}") from None
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{known_hosts} is over the limit of {MAX_DOCUMENT_BYTES // 1_000_000} MB")
    lines = [line.split() for line in text.splitlines()]
    revoked = {fields[3] for fields in lines if len(fields) > 3 and fields[0] == "@revoked"}
    entries = [fields for fields in lines if len(fields) > 2 and not fields[0].startswith(("#", "@"))]
    for name in (f"[{host.lower()}]:{port}", host.lower()):
        if keys := {key: key_type for names, key_type, key, *_ in entries if _lists(names, name)}:
            return {key: key_type for key, key_type in keys.items() if key not in revoked}
    return {}


def _lists(names: str, name: str) -> bool:
    if names.startswith("|1|"):
        with suppress(ValueError):
            salt, digest = map(base64.b64decode, names[3:].split("|"))
            return hmac.digest(salt, name.encode(), "sha1") == digest
    return name in names.lower().split(",")
