"""pytest fixtures for people who test their own code against emulated devices."""
