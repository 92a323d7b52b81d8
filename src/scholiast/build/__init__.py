"""The workflow that takes a software change through eight validated steps."""
