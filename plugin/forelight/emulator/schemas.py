"""The YANG files that a device hands out (RFC 6022). They are the publishers', so they come from the user's folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.sax.saxutils import escape

from forelight.emulator.xmltree import Node, RpcError
from forelight.errors import InputError

MONITORING = "urn:ietf:params:xml:ns:yang:ietf-netconf-monitoring"


class Schemas:
    """All `module@revision.yang` files that lie beside those of the modules in a device's hello."""

    def __init__(self, folder: Path, capabilities: Sequence[str]) -> None:
        queries = (parse_qs(urlsplit(capability).query) for capability in capabilities)
        first, *others = (f"{query['module'][0]}@{query['revision'][0]}.yang" for query in queries)
        homes = (file.parent for file in sorted(folder.rglob(first)))
        home = next((home for home in homes if all((home / name).is_file() for name in others)), None)
        if home is None:
            raise InputError(f"no folder in {folder} has {first} together with {', '.join(others)}")
        self._files = {tuple(file.stem.split("@", 1)): file for file in sorted(home.glob("*@*.yang"))}

    def listed(self) -> str:
        entries = "".join(
            f"<schema><identifier>{escape(name)}</identifier><version>{escape(revision)}</version><format>yang</format>"
            f"<namespace>{escape(_namespace(file))}</namespace><location>NETCONF</location></schema>"
            for (name, revision), file in self._files.items()
        )
        return f"<schemas>{entries}</schemas>"

    def get(self, request: Node) -> str:
        name, wanted = request.get("identifier"), request.get("version")
        files = [file for key, file in self._files.items() if key[0] == name and wanted in ("", key[1])]
        if not files:
            raise RpcError("invalid-value", f"this device has no schema {name} {wanted}".rstrip())
        return f'<data xmlns="{MONITORING}">{escape(_text(files[-1]))}</data>'


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


def _namespace(file: Path) -> str:
    """A submodule has none."""
    found = re.search(r'^\s*namespace\s+"([^"]+)"', _text(file), re.MULTILINE)
    return found[1] if found else file.stem
