"""Learning from verified runs: checks, reflection, screening, replay, review, teaching and the change history."""
