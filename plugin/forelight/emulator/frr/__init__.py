"""Real FRR routers in network namespaces, whose links pass packets only while the emulated light is good."""
