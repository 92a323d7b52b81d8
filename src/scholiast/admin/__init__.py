"""Administration: the expert registry, health checks and purging."""
