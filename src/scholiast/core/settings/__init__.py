"""The settings schema, and loading it from files, the environment and overrides."""
