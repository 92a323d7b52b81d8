"""The board: durable tasks, each stored with its assignee and run once by the job runner."""
