"""Deciding whether one text supports or contradicts another: a model judges meaning, and code compares values."""
