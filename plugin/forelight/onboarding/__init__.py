"""Meeting an existing network: writing a config for it, checking that, and adopting its services."""
