description: Nonlinear noise grows under the first service. BER rises, while OSNR and power stay.
duration_s: 320
faults:
  - {kind: nonlinear-interference, at_s: 40, db: 25, over_s: 270}
