"""Time to failure: readings become levels, levels become trends and features, and a model turns those into a range."""
