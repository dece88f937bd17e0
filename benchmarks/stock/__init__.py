"""The published restoration pipeline (doi 10.1038/s41598-026-52186-3), built from untuned parts."""
