description: A span under the first service loses 5 dB and stays that way, which the service survives.
duration_s: 180
faults:
  - {kind: span-loss, at_s: 40, db: 5, over_s: 10}
