"""Simulated signals of four service classes in spectral-amplitude-coded optical CDMA.

K users share a broadband source of width dv, each on W of L chips, with one chip in common between two codes. A
receiver of responsivity R and electrical bandwidth B, at received power P, gets the current R P w / L from the w
chips that it keeps. Its noise variance is the sum of

    shot      2 e B I
    thermal   4 k T B / R_load
    PIIN      B I^2 / (width of the light that beats on the photodiode)

Single-photodiode detection cancels the others' chips optically, and keeps W - 1. Direct detection keeps only the
chips that no other code has, W - 2 in the codes modelled here. Then SNR = I^2 / variance, Q = sqrt(SNR) / 2 and
BER = erfc(Q / sqrt 2) / 2. The weights, powers and measuring errors are Forelight's own choice.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import constants, special

from forelight.models.classifier.features import Matrix

RESPONSIVITY_A_W = 0.75
SOURCE_WIDTH_HZ = 3.75e12
NOISE_TEMPERATURE_K = 300
LOAD_OHM = 1030
USERS = 3
RECEIVED_POWER_DBM = (-18.0, -16.0)
SNR_ERROR_DB = 0.1
Q_ERROR_DB = 0.1


class ServiceClass(NamedTuple):
    name: str
    weight: int
    chips_kept: int
    bit_rate_bps: float


VIDEO_WEIGHT, AUDIO_WEIGHT = 5, 4
CODE_LENGTH = USERS * (VIDEO_WEIGHT - 1) + USERS * (AUDIO_WEIGHT - 1)
CLASSES = (
    ServiceClass("video-spd", VIDEO_WEIGHT, VIDEO_WEIGHT - 1, 1.25e9),
    ServiceClass("audio-spd", AUDIO_WEIGHT, AUDIO_WEIGHT - 1, 1.25e9),
    ServiceClass("video-dd", VIDEO_WEIGHT, VIDEO_WEIGHT - 2, 2.5e9),
    ServiceClass("audio-dd", AUDIO_WEIGHT, AUDIO_WEIGHT - 2, 2.5e9),
)


def signal_to_noise(service: ServiceClass, power_dbm: Matrix) -> Matrix:
    share = service.chips_kept / CODE_LENGTH
    current_a = RESPONSIVITY_A_W * 1e-3 * 10 ** (power_dbm / 10) * share
    bandwidth_hz = 0.75 * service.bit_rate_bps
    shot = 2 * constants.e * current_a
    thermal = 4 * constants.k * NOISE_TEMPERATURE_K / LOAD_OHM
    intensity = current_a**2 / (SOURCE_WIDTH_HZ * share)
    return np.asarray(current_a**2 / (bandwidth_hz * (shot + thermal + intensity)))


def generate(rows: int, seed: int = 0, power_dbm: tuple[float, float] = RECEIVED_POWER_DBM) -> pd.DataFrame:
    """Balanced rows of `q_db`, `snr_db`, `pre_fec_ber` and `class`, at powers drawn evenly from a range."""
    random = np.random.default_rng(seed)
    kind = random.permutation(np.arange(rows) % len(CLASSES))
    powers_dbm = random.uniform(*power_dbm, rows)
    snr = np.choose(kind, [signal_to_noise(service, powers_dbm) for service in CLASSES])
    q = np.sqrt(snr) / 2 * 10 ** (random.normal(0, Q_ERROR_DB, rows) / 20)
    return pd.DataFrame(
        {
            "q_db": 20 * np.log10(q),
            "snr_db": 10 * np.log10(snr) + random.normal(0, SNR_ERROR_DB, rows),
            "pre_fec_ber": special.erfc(q / np.sqrt(2)) / 2,
            "class": np.array([service.name for service in CLASSES])[kind],
        }
    )
