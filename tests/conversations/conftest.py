import json

import pytest


@pytest.fixture
def import_lines(expert, tmp_path):
    """Return a function that imports a JSON Lines file. Each of its arguments is a conversation or a raw line."""

    def import_file(*lines, encoding="utf-8"):
        serialized_lines = [line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines]
        path = tmp_path / "in.jsonl"
        path.write_bytes("\r\n".join(serialized_lines).encode(encoding))
        return expert.import_conversations(path)

    return import_file


@pytest.fixture
def trip_conversation():
    """Return a conversation of three messages in the import format."""
    messages = [
        {"id": "m1", "role": "user", "name": "Ana", "content": "Where did you go?", "time": "2023-05-08T13:56:00"},
        {"id": "m2", "role": "user", "name": "Bo", "content": "We hiked up a volcano.", "time": "2023-05-08T13:57:00"},
        {"id": "m3", "role": "user", "name": "Ana", "content": "How brave.", "time": "2023-05-08T13:58:00"},
    ]
    return {"id": "trip", "messages": messages}
