"""Tokenizing text, and parsing quantities and dates."""
