"""The commented config that `init` writes."""

from typing import Any

import yaml

from forelight.config import Config

_HEADER = "# Check this file with `forelight check`. Paths count from its own folder.\n"
_COMMENTS = {
    "autonomy": "observe: never writes. approve: asks first. prepare: lights a standby, asks to switch. act: moves.",
    "timing": "How long light takes to settle: field (120 s + 20 s a hop), lab or instant.",
    "network": "A GNPy file: the sites, links and spans.",
    "login": "The password comes from FORELIGHT_PASSWORD, unless you give `password_file` or `key_file`.",
    "known_hosts": "A device whose SSH host key is not in this file is refused.",
    "driver": "Paths are built through this controller. Its password comes from FORELIGHT_CONTROLLER_PASSWORD.",
    "risk_groups": "Links or spans that can fail together. A standby avoids its working path's groups.",
    "risk_group_file": "Links or spans that can fail together. A standby avoids its working path's groups.",
    "devices": "`degrees` says which degree faces each link, and `line_ports` where each line port is patched.",
    "services": "Forelight removes a path that it did not make only after `forelight adopt SERVICE`.",
    "receivers": "These have margins and alarms, but no known path, so they are never moved.",
}
_EXAMPLE = """
# Let `forelight init --from devices.csv` discover these, or write them yourself:
# devices:
# - {name: roadm-a, role: roadm, site: A, host: roadm-a.example.net, degrees: {A-B: 1, A-C: 2}}
# - name: xpdr-a
#   role: transponder
#   site: A
#   host: xpdr-a.example.net
#   line_ports: {XPDR1-NETWORK1: SRG1-PP1-TXRX, XPDR1-NETWORK2: SRG1-PP2-TXRX}
# services:
# - name: gold
#   mode: 100G-SC
#   route: [A-B]
#   slots: [761, 768]
#   a: {device: xpdr-a, ports: [XPDR1-NETWORK1, XPDR1-NETWORK2], selector: gold}
#   z: {device: xpdr-b, ports: [XPDR1-NETWORK1, XPDR1-NETWORK2], selector: gold}
"""


def config_text(config: Config, notes: tuple[str, ...]) -> str:
    settings = config.model_dump(mode="json", include={"version", "autonomy", "timing", "network"}, exclude_none=True)
    settings |= {"login": {"user": config.login.user}} | config.model_dump(mode="json", exclude_defaults=True)
    if config.services:
        settings["services"] = [{"name": service["name"]} | service for service in settings["services"]]
    # Notes quote devices, whose text must not end a comment.
    remarks = "".join(f"# Note: {''.join(filter(str.isprintable, note))}\n" for note in notes)
    body = "".join(_setting(key, value) for key, value in settings.items())
    return _HEADER + remarks + body + ("" if config.devices else _EXAMPLE)


def _setting(key: str, value: Any) -> str:
    flow = None if isinstance(value, dict | list) else False
    text = yaml.dump(
        {key: value}, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, default_flow_style=flow
    )
    return f"\n# {_COMMENTS[key]}\n{text}" if key in _COMMENTS else text
