"""Emulated devices, their physics and the traffic witness. Shares no decision code with the loop."""
