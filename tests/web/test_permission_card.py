import pytest

pytestmark = pytest.mark.slow


def test_the_page_and_the_api_show_a_permission_change_once_and_as_text(expert, api_client):
    note = "Email the invoice to the <blink>buyer</blink>."
    [proposal] = expert.teach.learn_from_note(note).lessons
    body = api_client.get(f"/api/proposals/{proposal.id}").json()
    assert [(change["new"], change["direction"]) for change in body["permission_changes"]] == [(note, "loosens")]
    page = api_client.get("/review").text
    assert page.count(body["permission_changes"][0]["reason"]) == 1
    assert all(text in page for text in ("Old rule", "New rule", "loosens", body["rationale"]))
    assert "<blink>" not in page
