"""The forecast, vibration and classifier models: training, evaluation and model files."""
