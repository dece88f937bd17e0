"""What the network is: topology, services, spectrum, signal quality and route choice. No device I/O."""
