"""Forelight's resources in a provider that Terraform starts as usual, and that opens stock ncclient sessions."""

from contextlib import ExitStack

from tf.runner import run_provider

from forelight.drivers.terraform.provider import ForelightProvider

TOPOLOGY = "topology.json"
"""Ready-made beside the config, so that the baseline does not pay for importing GNPy."""


def main():
    with ExitStack() as resources:

        def open_operations(path):
            from forelight.config import load_config
            from forelight.drivers.terraform.by_hand import ByHand
            from forelight.network.topology import Topology
            from stock.sessions import StockWire

            topology, login = (
                Topology.model_validate_json(path.with_name(TOPOLOGY).read_bytes()),
                load_config(path).login,
            )
            return ByHand.from_file(path, resources, topology=topology, connect=lambda device: StockWire(device, login))

        run_provider(ForelightProvider(open_operations))


if __name__ == "__main__":
    main()
