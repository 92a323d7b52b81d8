"""Stored conversations: transcripts, runs, import and export, and message search."""
