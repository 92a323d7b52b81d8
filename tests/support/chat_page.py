"""Actions on the web app's Chat page, through Playwright."""


def send_message(page, message):
    page.get_by_label("Message").fill(message)
    page.keyboard.press("Enter")
