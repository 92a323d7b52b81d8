import json

import pytest
from click.testing import CliRunner
from support.model_responses import default_model_response

from scholiast import Expert
from scholiast.cli.main import scholiast as root_command


@pytest.fixture
def expert(model, write_config, site):
    """An expert whose notifications are posted to `site`."""
    webhook_url = site.add_page("/hook").replace("http", "json")
    write_config(f'[notify]\nurls = ["{webhook_url}"]')
    model.default = default_model_response
    with Expert.open() as expert:
        yield expert


@pytest.fixture
def invoke_cli():
    """Return a function that runs a successful command in this process, and returns its standard output."""

    def invoke_command(*arguments):
        result = CliRunner().invoke(root_command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke_command


@pytest.fixture
def get_notifications(site):
    def get_notifications():
        return [f"{body['title']}: {body['message']}" for body in map(json.loads, site.posted_bodies)]

    return get_notifications
