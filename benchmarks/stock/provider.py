"""Forelight's resources in a provider that Terraform starts as usual, and that opens stock ncclient sessions."""

from tf.runner import run_provider

from forelight.drivers.terraform.provider import ForelightProvider

TOPOLOGY = "topology.json"
"""Ready-made beside the config, so that the baseline does not pay for importing GNPy."""


def open_operations(config_path):
    """The imports wait until here, as a plan needs none of them."""
    from forelight.config import load_config
    from forelight.config.plant import load_plant
    from forelight.drivers.terraform.operations import Operations
    from forelight.network.topology import Topology
    from stock.sessions import Devices, connect_ncclient
    from stock.steps import Steps, standby_of

    config = load_config(config_path)
    plant = load_plant(config, Topology.model_validate_json(config_path.with_name(TOPOLOGY).read_bytes()))
    devices = Devices(config, connect_ncclient)

    class StockOperations(Operations):
        remove = look_up = admit = None

        def __init__(self):
            self.plant = plant

        def make(self, lightpath, **_):
            Steps(devices, plant, config.restoration, lightpath).light()
            return lightpath

        def set_selector(self, service, members, selected):
            steps = Steps(devices, plant, config.restoration, standby_of(plant, service))
            steps.verify()
            steps.switch()

    return StockOperations()


def main():
    run_provider(ForelightProvider(open_operations))


if __name__ == "__main__":
    main()
