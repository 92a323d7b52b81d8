"""Hybrid search over database tables: encoders, keyword and vector indexes, and score fusion."""
