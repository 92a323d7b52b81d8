"""Secret detection and replacement."""
