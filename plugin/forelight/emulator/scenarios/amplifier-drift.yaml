description: An amplifier under the first service loses gain. On the default ring the signal fails about 200 s after the drift begins.
duration_s: 300
faults:
  - {kind: amplifier-drift, at_s: 40, db: 20, over_s: 360}
