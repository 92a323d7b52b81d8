"""Sends the result of each run to its targets, through a durable outbox."""
