"""The gNMI front of the emulated OpenConfig devices."""
