"""A degree's or an amplifier's port, with the two fibres of the span that it faces."""

from typing import NamedTuple

from forelight.emulator.fibre import NO_LIGHT_DBM, Fibre
from forelight.emulator.transceiver import Jitter


class SpanEnd(NamedTuple):
    sending: Fibre
    span: int
    """Counted along `sending`."""
    receiving: Fibre
    jitter: Jitter

    @property
    def loss_db(self) -> float:
        return self.sending.spans[self.span].loss_db

    def powers_dbm(self, now_s: float) -> tuple[float, ...]:
        """The total power received and sent, as measured."""
        sent_dbm, _ = self.sending.powers_dbm(self.span, now_s)
        _, received_dbm = self.receiving.powers_dbm(len(self.sending.spans) - 1 - self.span, now_s)
        powers = zip((received_dbm, sent_dbm), self.jitter.at(now_s), strict=False)
        return tuple(dbm + 0.03 * error * (dbm > NO_LIGHT_DBM) for dbm, error in powers)
