import json
import random
import string

import pytest
from hypothesis import given, strategies as st

from scholiast.core.redaction.redactor import PLACEHOLDER, Redactor, redact_private_keys

BODY = "Ab3" * 14
HEX = "ab3" * 11
PRIVATE_KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----"
NAMES = [
    "DB_PASS",
    "POSTGRES_PASSWORD",
    "PGPASSWORD",
    "MYSQL_PWD",
    "ENCRYPTION_KEY",
    "SECRET_KEY_BASE",
    "JWT_SECRET",
    "smtp_pass",
    "password",
    "clientSecret",
    "api-key",
    "aws_secret_access_key",
]
SYNTAXES = [
    "{name}={value}",
    "{name} = {value}",
    "export {name}='{value}'",
    '{name} = "{value}"  # production',
    "services:\n  db:\n    {name}: {value}\n    port: 5432",
    "  {name}: >-\n    {value}\n",
    '{{"host": "db", "{name}": "{value}"}}',
    '"{{\\"{name}\\": \\"{value}\\"}}"',
    'os.environ["{name}"] = "{value}"',
    "- name: {name}\n  value: {value}",
    "<{name}>{value}</{name}>",
    "compose.yml:12:   - {name}={value}",
]


@pytest.mark.parametrize(
    "text",
    [
        f"sk-ant-api03-{BODY}",
        f"ghp_{BODY}",
        "AKIA" + "AB3C" * 4,
        f"SG.{BODY[:22]}.{BODY}x",
        f"https://hooks.slack.com/services/T0AB3/B0AB3/{BODY[:24]}",
        f"https://discord.com/api/webhooks/123456789012345678/{BODY}",
        f"https://api.telegram.org/bot123456789:AA{BODY[:33]}/getMe",
        f"whsec_{BODY}",
        f"shpat_{HEX[:32]}",
        f"GOCSPX-{BODY[:28]}",
        f"Authorization: Bearer {BODY}",
        f'{{"api_key": "{BODY}"}}',
        f"export DB_PASSWORD={BODY}",
        "docker run -e POSTGRES_PASSWORD=abthreeab3 postgres",
        "DB_PASS=Ab3$x!(ab3",
        'PASSPHRASE="ab3 horse battery staple"',
        f"MAPS_KEY={HEX}",
        f"SIGNING_KEY={BODY * 20}",
        "ENCRYPTION_KEY=ab3_super_secret_key",
        f"AccountName=kiln;AccountKey={BODY}==;EndpointSuffix=example.net",
        f"mysql --password {BODY}",
        f"curl -u ana:{BODY} localhost",
        f"my password is {BODY}",
        f"https://ana:{BODY}@example.org/",
        "postgres://ana:p@ab3@db/x",
        PRIVATE_KEY,
        PRIVATE_KEY.rpartition("\n")[0],
        "\n\n" + PRIVATE_KEY.partition("\n")[2],
    ],
)
def test_secrets_are_replaced_once(text):
    redact = Redactor()
    redacted = redact(f"before {text} after")
    assert "ab3" not in redacted.lower()
    assert redacted.startswith("before ")
    assert redacted.endswith(" after")
    assert redacted.count(PLACEHOLDER) == 1
    assert redact(redacted) == redacted


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_only_the_value_of_a_credential_assignment_is_replaced(syntax):
    generator = random.Random(syntax)
    redact = Redactor()
    alphabets = [
        string.ascii_lowercase,
        string.ascii_letters,
        "0123456789abcdef",
        string.ascii_letters + "0123456789+/",
    ]
    for _ in range(300):
        name = generator.choice(NAMES)
        value = "".join(generator.choices(generator.choice(alphabets), k=generator.randint(12, 64)))
        if syntax.startswith("compose") and not name.isupper():
            continue
        expected = syntax.format(name=name, value=PLACEHOLDER)
        assert redact(syntax.format(name=name, value=value)) == expected
        assert redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "token = lexer.next2()",
        "password = settings.DB_PASSWORD",
        "connect(user=user, password=credential)",
        "    password: str",
        "    password: SecretStr",
        "    password: Optional[str] = None",
        "  password: userPassword,",
        "secret = sha256_digest",
        'SECRET_KEY = os.environ["SECRET_KEY"]',
        'api_key_variable = "OPENAI_API_KEY"',
        '{"password": "Enter your password"}',
        'token = "identifier"',
        "DB_PASS=$DB_PASS",
        "API_KEY=your-api-key",
        "PASSWORD_FILE=/run/secrets/db",
        "password_encryption = scram-sha-256",
        "sort_key: created_at",
        "if the password is MD5-encrypted",
        "max_tokens: 100000000",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "the task-scheduler-and-dispatcher-v2 module",
        "postgres://ana:${PASSWORD}@db/x",
        "The file starts with -----BEGIN PRIVATE KEY----- and must be readable by its owner only.",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert Redactor()(text) == text


def test_json_keys_count_as_names():
    value = {"headers": [{"password": "correcthorse", "user": "correcthorse"}], "limit": 3}
    assert json.dumps(Redactor().redact_json(value)) == json.dumps(value).replace("correcthorse", PLACEHOLDER, 1)


def test_private_key_redaction_preserves_line_numbers():
    assert redact_private_keys(f"a\n{PRIVATE_KEY}\nb").split("\n") == ["a", PLACEHOLDER, "", "", "", "b"]


@given(st.text(st.characters()))
def test_any_text_is_storable_after_redaction(text):
    assert b"\0" not in Redactor()(text).encode()
