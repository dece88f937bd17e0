"""Which model raised an alarm, for the record."""

import hashlib

from forelight.config import Config
from forelight.models.forecast.model import SHIPPED as SHIPPED_FORECAST
from forelight.models.vibration.model import SHIPPED_MODEL as SHIPPED_VIBRATION


def model_digests(config: Config) -> dict[str, str]:
    """By kind of alarm: the start of the model file's SHA-256."""
    files = {
        "failure-forecast": config.forecast_model or SHIPPED_FORECAST,
        "vibration": config.vibration_model or SHIPPED_VIBRATION,
    }
    return {kind: hashlib.sha256(path.read_bytes()).hexdigest()[:12] for kind, path in files.items()}
