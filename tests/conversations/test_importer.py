import pytest

pytestmark = pytest.mark.slow


@pytest.mark.postgres
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_repeated_import_adds_only_new_messages(expert, import_lines, trip_conversation, encoding):
    import_lines(trip_conversation, "", encoding=encoding)
    assert import_lines(trip_conversation).messages == 0

    trip_conversation["messages"].append({"role": "AI", "content": [{"type": "text", "text": "Süß."}]})
    assert import_lines(trip_conversation, encoding=encoding).messages == 1
    new_messages = expert.conversations.show("trip").turns[3:]
    assert [(message.role, message.text) for message in new_messages] == [("assistant", "Süß.")]


def test_invalid_lines_are_reported_and_valid_lines_are_imported(import_lines, trip_conversation):
    ambiguous_date = {"id": "y", "messages": [{"role": "user", "content": "Hi.", "time": "03/04/2024"}]}
    report = import_lines("{truncated", trip_conversation, {"id": "x"}, ambiguous_date)
    assert report.messages == 3
    assert [failure.source.rpartition(", ")[2] for failure in report.failed] == ["line 1", "line 3", "line 4"]
    assert "more than one date" in report.failed[2].reason
