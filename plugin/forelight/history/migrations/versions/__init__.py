"""One module for each revision. They never change once released."""
