description: Short dips in the first service's readings, which harm no traffic and must move none.
duration_s: 300
faults:
  - {kind: spikes, at_s: 40, db: 12, on_s: 1, off_s: 14}
