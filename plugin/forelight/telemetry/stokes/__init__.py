"""Stokes samples from polarimeters: the block that carries them, files, and the live stream."""

from forelight.telemetry.stokes.block import StokesBlock

__all__ = ["StokesBlock"]
