"""Proactive make-before-break restoration for open optical networks."""
