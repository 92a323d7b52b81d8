"""Erasing content permanently, together with the copies of it."""
