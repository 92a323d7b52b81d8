"""Versioned instructions (persona, memories, skills, jobs), their audit log, and the service that approves changes."""
