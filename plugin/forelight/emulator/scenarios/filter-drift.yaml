description: A ROADM's filters slide off the first service's channel.
duration_s: 300
faults:
  - {kind: filter-drift, at_s: 40, db: 16, over_s: 300}
