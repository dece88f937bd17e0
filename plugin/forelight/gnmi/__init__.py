"""gNMI: a second way to the same OpenConfig trees. `reaching` loads the rest only when a device needs it."""
