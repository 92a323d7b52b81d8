"""Scheduled jobs, each pinned to a revision of the instructions and to a model."""
