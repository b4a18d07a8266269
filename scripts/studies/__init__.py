"""The published studies, rerun on open data."""
