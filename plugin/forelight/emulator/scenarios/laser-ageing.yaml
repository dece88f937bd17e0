description: The first service's laser draws more and more current, and then its output collapses.
duration_s: 300
faults:
  - {kind: laser-ageing, at_s: 40, over_s: 180, collapse_s: 45}
