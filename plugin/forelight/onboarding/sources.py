"""Telling apart what `init` is given, and reading a controller's network."""

from collections.abc import Sequence
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple

from forelight.drivers.controller.documents import load
from forelight.errors import InputError
from forelight.network.imported import UNKNOWN_HOST, ImportedNetwork
from forelight.schema import validating


class Sources(NamedTuple):
    gnpy: Path | None
    device_list: Path | None
    url: str | None
    documents: list[Path]
    """Saved replies of a controller."""

    @property
    def controller(self) -> bool:
        return bool(self.url or self.documents)


def sort_sources(sources: Sequence[str | Path]) -> Sources:
    urls = [str(source) for source in sources if "://" in str(source)]
    files = [Path(source) for source in sources if str(source) not in urls]
    tables = [file for file in files if file.suffix.lower() != ".json"]
    networks = [
        file for file in files if file not in tables and not load(file).keys().isdisjoint(("elements", "topology"))
    ]
    documents = [file for file in files if file not in tables + networks]
    for what, count in (
        ("GNPy file", len(networks)),
        ("list of devices", len(tables)),
        ("controller", len(urls) + bool(documents)),
    ):
        if count > 1:
            raise InputError(f"give only one {what}")
    return Sources(next(iter(networks), None), next(iter(tables), None), next(iter(urls), None), documents)


def _api_of(documents: list[Path]) -> str:
    from forelight.drivers.transportpce.topology import is_transportpce

    loaded = [load(file) for file in documents]
    if any(map(is_transportpce, loaded)):
        return "transportpce"
    if any(key.endswith("context") for document in loaded for key in document):
        return "tapi"
    raise InputError(f"{documents[0]} is not a GNPy network, a TransportPCE topology or a T-API context")


def from_controller(given: Sources, options: dict[str, Any], folder: Path) -> tuple[ImportedNetwork, dict[str, Any]]:
    """The network, and the settings that make every path go through the controller."""
    from forelight.drivers import tapi, transportpce  # Their HTTP client is slow to import.

    options = {key: value for key, value in options.items() if value}
    name = options.pop("name", None)
    if given.url is None:
        name = name or _api_of(given.documents)
        network = (tapi if name == "tapi" else transportpce).from_documents(*given.documents)
        network = network._replace(notes=(*network.notes, "give the controller's `url` under `driver`"))
    else:
        name = name or ("transportpce" if given.url.rstrip("/").endswith("/rests") else None)
        if name is None:
            raise InputError("say which API the controller has: --controller transportpce or --controller tapi")
        with validating():
            if name == "tapi":
                network = tapi.import_network(tapi.TapiOptions(url=given.url, **options))
            else:
                network = transportpce.import_network(transportpce.ControllerOptions(url=given.url, **options))
    if "ca_file" in options:
        options["ca_file"] = relpath(options["ca_file"], folder)
    return network, {"driver": {"name": name, "url": given.url or f"https://{UNKNOWN_HOST}/restconf", **options}}
