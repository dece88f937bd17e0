description: The fibre under the first service is cut without warning.
duration_s: 120
faults:
  - {kind: fibre-cut, at_s: 40}
