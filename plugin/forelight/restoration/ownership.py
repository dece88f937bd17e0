"""Taking over a service's paths, and giving them back. Neither writes to a device."""

from forelight.errors import InputError
from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath
from forelight.restoration.record import Request, ServiceState


def with_ownership(state: ServiceState, service: Service, request: Request) -> ServiceState:
    """Exactly the objects that the operator was shown are adopted: one that has changed since stays foreign."""
    if request.goal == "release" and service.adopt:
        raise InputError(f"the config says `adopt: true` for {service.name}; remove that first")
    foreign = {path.name for path in state.lit if not path.owned}
    if request.goal == "adopt" and not (request.objects and request.objects.keys() <= foreign):
        raise InputError(f"the paths of {service.name} are not those that were shown, or are adopted already")

    def changed(path: Lightpath) -> Lightpath:
        if request.goal == "release":
            return path.model_copy(update={"ownership": "foreign", "objects": ()})
        return path.adopted(request.objects[path.name]) if path.name in request.objects else path

    standby = state.standby and changed(state.standby)
    return state.model_copy(update={"working": changed(state.working), "standby": standby})
