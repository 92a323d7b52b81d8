"""The email readers."""
