"""A fuzzy system as plain names and numbers, to read, edit and export."""
