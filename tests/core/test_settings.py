import pytest

from scholiast import Expert, ScholiastError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('# mine\n\n[search]\nembeder = "x"', r"line 4: .*search.embeder. Did you mean search.embedder\?"),
        ('\n[serch]\nembedder = "x"', "line 2: there is no setting serch"),
        ('[search]\nembedder = "x"\nreranker = [\n  1,\n]', "line 3: search.reranker: .*string"),
        ('search.embedder = "x"\r\nsearch.reranker = 3\r\n', "line 2: search.reranker"),
        ('[search]\nembedder = x\nreranker = ""', "line 2"),
        ('[search]\nembedder = "x', "line 2"),
    ],
)
def test_an_error_names_its_file_and_line(write_config, text, message):
    write_config(text)
    with pytest.raises(ScholiastError, match=f"config.toml.*{message}"):
        Expert.open()


def test_an_expert_overrides_the_home_key_by_key(write_config, home):
    write_config('\ufeff[search]\nembedder = "a"\nreranker = "b"')
    Expert.open("cook").close()
    (home / "experts/cook/config.toml").write_text('[search]\nreranker = "c"')
    with Expert.open("cook") as cook:
        assert (cook.settings.search.embedder, cook.settings.search.reranker) == ("a", "c")


def test_an_argument_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("SCHOLIAST_EXPERT", "cook")
    with Expert.open() as default_expert, Expert.open("Baker") as named_expert:
        assert (default_expert.name, named_expert.name) == ("cook", "baker")


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "x" * 65])
def test_an_expert_name_cannot_escape_the_home(name):
    with pytest.raises(ScholiastError, match="cannot name an expert"):
        Expert.open(name)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("network = False", "Invalid value"),
        ("hosts = [“example.org”]", "Invalid value"),
        ('hosts = "example.org"', "Give a list"),
        ("hosts: example.org", "Expected '='"),
        ("hosts = example.org", "Invalid value"),
        ("network = 100,000", "Correct the TOML syntax"),
        (r'read = ["C:\Users"]', "single quotes"),
        (r'read = ["C:\temp\new"]', "single quotes"),
    ],
)
def test_a_syntax_or_type_error_is_reported_with_its_line(write_config, line, cause):
    write_config(f"[grants]\n{line}\n")
    with pytest.raises(ScholiastError, match=f"line 2: .*{cause}"):
        Expert.open()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_in_windows_encodings_are_read(home, encoding):
    home.mkdir()
    (home / "config.toml").write_bytes("[grants]\r\nread = ['C:\\café', \"D:\\\\new\"]\r\n".encode(encoding))
    with Expert.open() as expert:
        assert expert.settings.grants.read == ("C:\\café", "D:\\new")
