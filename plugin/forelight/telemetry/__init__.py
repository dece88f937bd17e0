"""Readings, and where they come from: polling, streams and recorded files."""
