"""What the drivers for controllers share: RESTCONF, and make-before-break out of creating and deleting services."""
