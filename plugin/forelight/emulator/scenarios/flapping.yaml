description: The light under the first service goes and comes back, again and again.
duration_s: 240
faults:
  - {kind: flapping, at_s: 40, on_s: 5, off_s: 15}
