"""Everything that makes an emulated device an OpenROADM device."""
