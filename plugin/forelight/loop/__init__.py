"""The closed loop: polling, alarms, playbook, admission and the reconciler, joined up. Start with `loop.py`."""
