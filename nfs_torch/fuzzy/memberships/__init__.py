"""Families of fuzzy sets."""
