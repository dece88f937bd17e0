"""What writes to the network. One module for each driver, behind the protocols in `restoration.roles`."""
