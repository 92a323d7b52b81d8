"""The toolsets that correspond to those of Hermes, whose names occur in imported jobs and skills."""

TOOLSETS_BY_HERMES_NAME = {
    "browser": "browser",
    "cronjob": "jobs",
    "delegation": "delegation",
    "file": "files",
    "session_search": "archive",
    "search": "web",
    "terminal": "terminal",
    "web": "web",
    "memory": "memory",
    "skills": "skills",
}
