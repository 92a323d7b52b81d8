"""Whether an expert is improving, judged only from comparable exam runs and recurring tasks."""
