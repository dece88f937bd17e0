"""The loop and the emulator together: the demo, and runs on a virtual clock."""
