"""Importing a Hermes home or an OpenClaw workspace."""
