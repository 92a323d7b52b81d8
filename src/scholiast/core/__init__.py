"""Settings, errors, paths, locks, identity and redaction. Every other package may import these."""
