"""What is wrong and where: differences from the normal state, a cause from a classifier, a place from the powers."""
