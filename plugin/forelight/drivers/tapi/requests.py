"""A request for a connectivity service, as each release and style of T-API spells it."""

import math
from typing import Literal

from pydantic import Field

from forelight.drivers.controller.documents import Json
from forelight.drivers.controller.order import Order
from forelight.drivers.controller.restconf import ControllerOptions
from forelight.drivers.tapi.topology import PHOTONIC, TapiTopology
from forelight.network.spectrum import SLOT_THZ

_MEDIA = "tapi-photonic-media:"


class TapiOptions(ControllerOptions):
    release: Literal["2.1", "2.4"] = Field(
        "2.1", description='the T-API release: "2.1", or "2.4" for that and later ones'
    )
    style: Literal["data", "rpc"] = Field("data", description="how services are created and deleted: data or rpc")
    line_system_only: bool = Field(
        False, description="whether the controller leaves the transponders for Forelight to tune"
    )


def new_service(order: Order, topology: TapiTopology, options: TapiOptions) -> Json:
    """The entry of the list of services or, in the RPC style, the operation's input."""
    is_rpc, links = options.style == "rpc", sorted(order.avoid_handles)
    name = [{"value-name": "SERVICE_NAME", "value": order.name}]
    entry: Json = {"uuid": order.key, "administrative-state": "UNLOCKED"}
    ends = [
        {"local-id": end, "service-interface-point": {"service-interface-point-uuid": topology.service_points[port]}}
        | _end(order, options)
        for end, port in zip("az", order.ports, strict=True)
    ]
    wanted: Json = {"service-type": "POINT_TO_POINT_CONNECTIVITY", "requested-capacity": _capacity(order, options)}
    if options.release == "2.1":
        wanted["service-layer"], avoided = PHOTONIC, {"exclude-link": links} if links else {}
        if is_rpc:
            # This operation takes no name for the service, so its ends carry it.
            named = [end | {"name": name} for end in ends]
            return {"end-point": named, "connectivity-constraint": wanted, "topology-constraint": avoided}
        return entry | {"name": name, "end-point": ends} | wanted | avoided
    service: Json = {
        "name": name,
        "layer-protocol-name": PHOTONIC,
        "end-point": ends,
        "connectivity-constraint": wanted,
    }
    if links:
        excluded = [{"topology-uuid": topology.topology_of_link[link], "link-uuid": link} for link in links]
        service["topology-constraint"] = [{"local-id": "avoid", "exclude-link": excluded}]
    return service | {"state": "UNLOCKED"} if is_rpc else entry | service


def _capacity(order: Order, options: TapiOptions) -> Json:
    """A line system knows no rates, and is asked for a width."""
    value, unit = order.rate_gbps, "GBPS"
    if options.line_system_only:
        value, unit = math.ceil(order.slots.width * SLOT_THZ * 1000 - 1e-6), "GHz"
    prefix = "" if options.release == "2.1" else "tapi-common:CAPACITY_UNIT_"
    return {"total-size": {"value": str(value), "unit": prefix + unit}}


def _end(order: Order, options: TapiOptions) -> Json:
    """Release 2.1 counts in MHz, and later ones in Hz."""
    is_2_1, is_channel = options.release == "2.1", options.line_system_only
    per_mhz = 1 if is_2_1 else 1_000_000
    low, high = (str(round(thz * 1e6) * per_mhz) for thz in (order.slots.min_thz, order.slots.max_thz))
    band = {"spectrum": {"lower-frequency": low, "upper-frequency": high}}
    qualifier = f"{_MEDIA}PHOTONIC_LAYER_QUALIFIER_" + ("MC" if is_channel else "OTSi" if is_2_1 else "OTSiMC")
    layer = {"layer-protocol-name": PHOTONIC, "layer-protocol-qualifier": qualifier}
    end: Json = layer | {"direction": "BIDIRECTIONAL"}
    if is_2_1:
        spec, config = ("media-channel", "mc") if is_channel else ("otsi", "otsi")
        return end | {f"{_MEDIA}{spec}-connectivity-service-end-point-spec": {f"{config}-config": band}}
    # The later operation's input has no place for a spectrum.
    if options.style == "data":
        kind = "mc" if is_channel else "otsi-mc"
        bands = {f"{kind}-spectrum-config-pac": [{"local-id": "1"} | band]}
        wish = {f"{_MEDIA}{kind}g-connectivity-service-end-point-spec": bands}
        end["layer-protocol-constraint"] = [{"local-id": "spectrum", **layer, **wish}]
    return end
