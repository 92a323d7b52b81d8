"""Verifying claims, computing confidence and retracting sources."""
