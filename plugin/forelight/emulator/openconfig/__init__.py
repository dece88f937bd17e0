"""OpenConfig transponders, protection switches and amplifiers."""
