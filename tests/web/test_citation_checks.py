def test_a_turn_reports_its_citation_checks_and_the_chat_page_shows_them(model, api_client):
    model.queue_responses("The <b>kiln</b> is hot (ghost.md).")
    response = api_client.post("/api/turns", json={"message": "Is it hot?"})
    assert '"unsupported"' in response.text
    [conversation] = api_client.get("/api/conversations").json()
    page_html = api_client.get("/chat", params={"id": conversation["id"]}).text
    assert "No quote supports this:</b> The &lt;b&gt;kiln" in page_html
