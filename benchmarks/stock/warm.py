"""`warm`: one process that is ready and waiting, with open netconf-client sessions and no Terraform.

Before the fault it has logged in, read the ports and selectors, and chosen the standby's route. It scores both ends in
one call, saves one row, and does not poll while it moves the service.
"""

import sqlite3
from contextlib import closing

from latency_ring import SERVICE

from forelight.config import load_config
from forelight.config.plant import load_plant
from stock.sessions import Devices, connect_netconf_client, side_by_side
from stock.steps import Steps, standby_of
from stock.watching import confirm_fault, trained_forest


class WarmPipeline:
    def __init__(self, ring):
        self._ring = ring
        self._forest = trained_forest().set_params(n_jobs=1)  # Threads cost more than they save on two rows.
        self._plant = None

    def run(self, lit):
        """One restoration, on a new network."""
        path = self._ring.ask("start", lit=lit)
        config = load_config(path)
        plant = self._plant = load_plant(config, self._plant and self._plant.topology)
        service = plant.services[SERVICE]
        with (
            closing(Devices(config, connect_netconf_client)) as devices,
            closing(sqlite3.connect(path.with_name("warm.db"), isolation_level=None)) as database,
        ):
            database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE restorations (service)")
            side_by_side(lambda name: devices[name].ports, config.devices_by_name)
            steps = Steps(devices, plant, config.restoration, standby_of(plant, service))
            steps.groups()
            confirmed_s = confirm_fault(self._ring, devices, plant, service, self._forest.predict)
            database.execute("INSERT INTO restorations VALUES (?)", [SERVICE])
            if not lit:
                steps.light()
            steps.verify()
            steps.switch()
        self._ring.ask("await_move")
        return self._ring.ask("account", since_monotonic_s=confirmed_s)
