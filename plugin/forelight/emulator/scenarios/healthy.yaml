description: Nothing goes wrong.
duration_s: 300
