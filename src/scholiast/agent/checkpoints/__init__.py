"""Checkpoints: the files of a workspace as they were before a turn changed them."""
