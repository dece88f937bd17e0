"""Planned work: the plan for a window, the way through it, and the notices that carriers send."""
