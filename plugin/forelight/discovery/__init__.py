"""What the devices or the controller really have, and how that differs from the config. It only reads."""
