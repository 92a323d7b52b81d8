"""Scholiast as a Hermes memory provider: the plugin, its installer, and the commands that it calls."""
