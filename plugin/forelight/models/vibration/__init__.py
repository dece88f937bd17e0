"""Vibration levels from the state of polarisation.

samples -> windows -> spectra -> features -> two scores (motion, strong shaking) -> how long it lasts -> level
"""
