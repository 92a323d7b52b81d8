import json

import pytest
from support.fake_shop import PASSWORD, USERNAME
from support.required_programs import require_program


@pytest.fixture
def configure_browser(write_config):
    """Return a function that grants `hosts`, and stores the login for `login_url`."""
    require_program("chromium", "chromium-browser", "google-chrome")

    def write_browser_config(login_url, hosts=()):
        login = f'url = "{login_url}"\nusername = "{USERNAME}"\npassword = {json.dumps(PASSWORD)}'
        write_config(f"[grants]\nhosts = {json.dumps(hosts)}\n[browser.logins.shop]\n{login}\n")

    return write_browser_config
