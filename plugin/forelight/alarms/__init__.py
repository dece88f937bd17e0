"""From readings to alarms: persistence, diagnosis and localisation."""
