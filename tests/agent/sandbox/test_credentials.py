import json
import subprocess

import pytest

pytestmark = pytest.mark.slow

SECRET = "correcthorse"
DOTENV = f"DB_HOST=localhost\nexport DB_PASS={SECRET}\nDEBUG=0\n"
CREDENTIAL_FILES = {
    ".env": DOTENV,
    "app/.env.production": f'# was {SECRET}\n# OLD={SECRET}\r\nKEY="first\n{SECRET}=\nA: {SECRET}"\n{SECRET}==\n',
    ".envrc": f"export TOKEN='{SECRET}'",
    ".netrc": f"machine example.org login ana password {SECRET}",
    ".pgpass": f"db:5432:shop:ana:{SECRET}",
    ".npmrc": f"save-exact=true\n//registry.example.org/:_authToken={SECRET}",
    ".pypirc": f"[pypi]\npassword = {SECRET}",
    ".git-credentials": f"https://ana:{SECRET}@example.org",
    "secrets.yaml": f"database:\n  password: {SECRET}\n  key: |\n    {SECRET}\n",
    "credentials.json": f'{{\n  "password": "{SECRET}"\n}}',
    "tls/server.pem": f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----",
    "id_ed25519": SECRET,
}


def run_host_shell(command):
    return subprocess.run(["bash", "-ec", command], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
def test_the_shell_sees_names_and_templates_but_no_values(run_shell, write_files):
    write_files({**CREDENTIAL_FILES, ".env.example": "DB_PASS=changeme\n"})
    reversed_output = run_shell(
        f"cp .env /tmp/copy; cat /tmp/copy {' '.join(CREDENTIAL_FILES)} .env.example | rev"
    ).text
    output = "\n".join(line[::-1] for line in reversed_output.splitlines())
    assert SECRET not in output
    for expected in ("export DB_PASS=", "DEBUG=0", "save-exact=true", "  password: ", "DB_PASS=changeme"):
        assert expected in output


@pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
def test_the_shell_cannot_destroy_or_move_a_credential_file(run_shell, write_files):
    workspace = write_files({".env": DOTENV, "app/.env": DOTENV, "main.py": ""})
    move_file = "python -c \"import os; os.rename('main.py', 'app/main.py')\""
    run_shell(
        f"{move_file}; sed -i s/0/1/ .env; cp .env x; cp x .env; mkdir node_modules; mv app node_modules; rm .env"
    )
    assert (workspace / ".env").read_text() == DOTENV
    assert (workspace / "app/.env").read_text() == DOTENV
    assert (workspace / "app/main.py").exists()


def test_file_tools_show_no_values(run_tool, write_files, model):
    workspace = write_files({**CREDENTIAL_FILES, "log.txt": f"connected to localhost with {SECRET}"})
    (workspace / "alias").symlink_to(".env")
    assert "DB_PASS" in run_tool("read_file", path="alias").text
    assert "localhost with [secret removed]" in run_tool("read_file", path="log.txt").text
    assert run_tool("search_files", pattern="DB_PASS=c", path=".env").text == "Nothing found."
    assert "occurs 0 times" in run_tool("patch", path=".env", old_string="DB_PASS=c", new_string="DB_PASS=c").text
    assert SECRET not in json.dumps(model.requests)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write_file", {"content": "DB_PASS=\n"}),
        ("patch", {"old_string": "DB_PASS=", "new_string": "DB_PASS=x\nOTHER="}),
        ("patch", {"old_string": "DB_PASS=", "new_string": ""}),
    ],
)
def test_file_tools_cannot_change_a_masked_value(run_tool, write_files, tool, arguments):
    workspace = write_files({".env": DOTENV})
    assert run_tool(tool, path=".env", **arguments).failed
    assert (workspace / ".env").read_text() == DOTENV


@pytest.mark.parametrize("sandbox_backend", ["bubblewrap"], indirect=True)
def test_git_neither_shows_committed_values_nor_commits_masked_text(run_shell, write_files):
    write_files({".env": "DB_PASS=rotated\n"})
    run_host_shell("git init -q; git config user.name A; git config user.email a@b; git add .; git commit -qm One")
    write_files({".env": DOTENV, ".env.local": DOTENV, "main.py": ""})
    run_host_shell("git commit -qam Two")
    output = run_shell("git show HEAD:.env HEAD^:.env; git log -p; git diff; git add -A && git commit -qm Three")
    assert not output.failed
    assert SECRET not in output.text
    assert "rotated" not in output.text
    assert run_host_shell("git show --format= --name-only") == "main.py\n"


def test_credentials_of_the_enclosing_repository_are_masked(run_tool, write_files):
    write_files({".env": DOTENV, "app/main.py": ""})
    run_host_shell("git init -q")
    output = run_tool("terminal", command="rev ../.env", workspace="app").text
    assert "SSAP_BD" in output
    assert SECRET[::-1] not in output


def test_a_grant_that_names_the_file_reveals_it(run_tool, write_files):
    write_files({".env": DOTENV, ".env.local": "OTHER=hidden"})
    output = run_tool("terminal", command="rev .env .env.local", settings={"grants.read": [".env"]}).text
    assert SECRET[::-1] in output
    assert "neddih" not in output
