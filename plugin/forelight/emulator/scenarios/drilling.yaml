description: A lorry passes and something strikes the duct, which moves nothing. Then a drill starts, and cuts the fibre 40 s later.
duration_s: 120
faults:
  - {kind: vibration, source: lorry, at_s: 25}
  - {kind: vibration, source: strike, at_s: 40}
  - {kind: drilling, at_s: 65, lasts_s: 40}
