"""Moving an IP link without losing a packet: the role, the counters, the room check and the sequence."""
