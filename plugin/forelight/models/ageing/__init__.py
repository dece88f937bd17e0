"""Slow trends: weeks of two-hour means go in, and the days until a limit is reached come out."""
