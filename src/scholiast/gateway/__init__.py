"""Two-way messaging: one core, and an adapter for each messaging service."""
