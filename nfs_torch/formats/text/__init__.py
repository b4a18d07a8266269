"""Rules as text that a person can read, write and edit."""
