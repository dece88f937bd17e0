"""What would free a service that is held."""

from forelight.restoration.record import Hold, Obstacle
from forelight.restoration.window import time_text

AFTER_REJECTION = "Reroute it. A move is proposed again only if things get worse, or for another fault."

_QUEUED = "It goes on by itself when the moves ahead of it have made room."
_LIMITED = "Reroute it yourself, as this limit does not hold a person's request."
_REMEDIES: dict[Obstacle, str] = {
    Obstacle.OBSERVE: "Raise its autonomy in the config or the playbook. It also needs a known transceiver mode.",
    Obstacle.PAUSE: "Resume, and it goes on.",
    Obstacle.APPROVAL: "Approve it or reject it.",
    Obstacle.INTERVENTION: "Forelight takes it up again when its signal is back. Or reject any move, and reroute it.",
    Obstacle.FROZEN: "Take the span out of `frozen` in the playbook.",
    Obstacle.MAINTENANCE: "It goes on when the window closes or the service fails. You can also reroute it yourself.",
    Obstacle.CIRCUIT_BREAKER: "Find out why the moves failed. Then reroute it yourself.",
    Obstacle.DAMPING: _LIMITED,
    Obstacle.RATE_LIMIT: _LIMITED,
    Obstacle.MOVES_AT_ONCE: _QUEUED,
    Obstacle.TURN_UPS: _QUEUED,
    Obstacle.BUSY: "It goes on by itself when that restoration has ended.",
    Obstacle.PRIORITY: "It goes on by itself when the more important services have their routes.",
    Obstacle.LOCATING: "It goes on by itself within seconds.",
    Obstacle.NO_SAFE_ROUTE: "Repair the fault, or clear what blocks the other routes. It tries again by itself.",
    Obstacle.OUTAGE: "It goes on when the path fails. To move it sooner, reject it, and reroute it with an outage.",
    Obstacle.DEVICE: "It goes on by itself when the device answers and takes the change.",
    Obstacle.OLD_PATH: "It goes on by itself when the old path has a good signal again.",
    Obstacle.NEW_PATH: "It goes on by itself when the alarm on the new path has cleared.",
    Obstacle.NO_ROOM: "Make room on the other links, or approve it to accept that they may be congested.",
    Obstacle.ROUTER: "It goes on by itself when both routers answer and take the metric.",
    Obstacle.TRAFFIC: "Take the tunnels or static routes that ignore the metric off the link.",
    Obstacle.UNFIT: "It is undrained by itself when the link has a good signal, an adjacency and no errors.",
}


def remedy(hold: Hold) -> str:
    ends = f"The hold ends by itself at {time_text(hold.until_s)}. " if hold.until_s else ""
    return ends + _REMEDIES[hold.by]
