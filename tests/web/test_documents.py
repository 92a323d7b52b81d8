from email.message import EmailMessage


def test_pages_show_the_locator_and_the_warnings_of_an_upload(api_client):
    message = EmailMessage()
    message.set_content("See the attachments.")
    message.add_attachment("Celadon is a green glaze.", filename="glazes.txt")
    message.add_attachment(b"\x1f\x8b\x08\0", "application", "gzip", filename="logs.gz")
    assert "logs.gz" in api_client.post("/api/uploads", params={"name": "mail.eml"}, content=bytes(message)).text
    assert ", attachment glazes.txt" in api_client.get("/knowledge", params={"q": "celadon"}).text
    assert "logs.gz" in api_client.get("/knowledge/sources").text
    assert "logs.gz" in api_client.get("/source", params={"name": "mail.eml"}).text
