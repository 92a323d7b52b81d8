"""What the readers of word processor and presentation formats share."""
