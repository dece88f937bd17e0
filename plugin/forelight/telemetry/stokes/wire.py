"""Version 1 of the Stokes stream, as docs/vibration.md describes it."""

import struct
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from forelight.errors import InputError
from forelight.schema import Name
from forelight.telemetry.stokes.block import StokesBlock

VERSION = 1
MAX_HELLO_BYTES = 4096
MAX_BLOCK_SAMPLES = 65_536
HEADER = struct.Struct("<IIdd")


class Hello(BaseModel):
    protocol: Literal["forelight-stokes"]
    version: int
    sensor: Name
    token: str = ""


class Answer(BaseModel):
    ok: bool
    error: str = ""


class Header(NamedTuple):
    samples: int
    columns: int
    start_s: float
    period_s: float
    """Zero if each sample has a time of its own, counted from `start_s`."""

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        header = cls(*HEADER.unpack(content))
        if header.samples > MAX_BLOCK_SAMPLES:
            raise InputError(f"a block has {header.samples:,} samples, and the limit is {MAX_BLOCK_SAMPLES:,}")
        if header.columns not in (3, 4):
            raise InputError(f"a sample has 3 or 4 Stokes parameters, not {header.columns}")
        if not 0 <= header.period_s <= 1:
            raise InputError(f"the sample period must be from 0 to 1 s, not {header.period_s}")
        return header

    @property
    def body_bytes(self) -> int:
        return self.samples * (4 * self.columns + (0 if self.period_s else 8))

    def block(self, sensor: str, body: bytes) -> StokesBlock:
        samples = np.frombuffer(body, "<f4", self.samples * self.columns).reshape(self.samples, self.columns)
        if self.period_s:
            return StokesBlock.even(sensor, self.start_s, self.period_s, samples)
        with np.errstate(all="ignore"):
            return StokesBlock(sensor, self.start_s + np.frombuffer(body[samples.nbytes :], "<f8"), samples)


def encode(block: StokesBlock) -> bytes:
    """As many blocks on the wire as the limit calls for."""
    parts = []
    for first in range(0, len(block), MAX_BLOCK_SAMPLES):
        rows = slice(first, first + MAX_BLOCK_SAMPLES)
        samples = block.samples[rows].astype("<f4")
        parts += [HEADER.pack(*samples.shape, 0, 0), samples.tobytes(), block.times_s[rows].astype("<f8").tobytes()]
    return b"".join(parts)


def line(message: BaseModel) -> bytes:
    return message.model_dump_json(exclude_defaults=True).encode() + b"\n"
