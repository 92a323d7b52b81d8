import json
import os
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support.model_responses import default_model_response, make_memory_call, make_skill_text, make_tool_call

from scholiast import Expert, ScholiastError
from scholiast.admin.purge.quotes import PURGED_PLACEHOLDER, QuoteMatcher
from scholiast.text.shingles import WORD_PATTERN, compute_quote_shingles, hash_words, iterate_word_hashes

SECRET = "The vault opens with the word quixotrel on weekdays"


@pytest.fixture
def expert(model):
    model.default = default_model_response
    with Expert.open() as expert:
        yield expert


@pytest.fixture
def list_files_with_secret(home, request):
    """Return a function that lists the files that contain the secret's rare word, on the PostgreSQL server too."""

    def list_files():
        files = list(home.rglob("*"))
        if url := os.environ.get("SCHOLIAST_DATABASE_URL"):
            import psycopg

            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("CHECKPOINT")
                [(oid,)] = connection.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
            data = request.getfixturevalue("postgres").directory / "data"
            files += [*data.glob(f"base/{oid}/*"), *data.glob("pg_wal/*")]
        # Closing a descriptor of an open SQLite file would release this process's locks, so another process reads them.
        return os.popen(f"grep -lis quixotrel {' '.join(map(str, filter(Path.is_file, files)))}").read().split()

    return list_files


@pytest.mark.postgres
def test_a_source_is_purged_with_its_quotes_and_backups_that_contain_it_are_listed(
    model, expert, write_files, list_files_with_secret, tmp_path, run_cli
):
    expert.backup(tmp_path / "before")
    expert.study(write_files({"vault.md": f"# Vault\n\n{SECRET}.\n", "kiln.md": "The kiln is fired on Fridays."}))
    assert expert.ask("Which word opens the vault?", quotes=True).citations
    model.queue_responses(make_tool_call("knowledge_search", query="vault word"), f"I found it. {SECRET}, it says.")
    conversation_id = expert.run("How do I open the vault?").conversation
    expert.recall("vault")
    expert.backup(tmp_path / "after")
    report = run_cli("sources", "purge", "vault.md", "--dry-run", "--json").json
    assert {"kind": "conversation", "name": conversation_id} in report["quoted_in"]
    assert list_files_with_secret()
    assert [backup["path"] for backup in report["backups"]] == [str(tmp_path / "after")]
    run_cli("sources", "purge", "vault.md", status=2)
    run_cli("sources", "purge", "vault.md", "--yes")
    assert list_files_with_secret() == []
    assert "quixotrel" not in str([expert.search("quixotrel"), expert.recall("quixotrel")])
    assert expert.conversations.show(conversation_id).turns[-1].text == f"I found it. {PURGED_PLACEHOLDER}, it says."
    assert expert.search("kiln")[0].source.endswith("kiln.md")


def delete_file(expert, path):
    path.unlink()
    expert.study()


def remove_source(expert, path):
    expert.sources.remove(str(path))


def edit_file(expert, path):
    path.write_text("# Vault\n\nAsk the owner.\n")
    expert.study()


def edit_and_rename_file(expert, path):
    edit_file(expert, path)
    path.rename(path.with_name("safe.md"))
    expert.study()


@pytest.mark.parametrize(
    ("remove_text", "name"),
    [(delete_file, "vault.md"), (remove_source, "p"), (edit_file, "p/vault.md"), (edit_and_rename_file, "safe.md")],
)
@pytest.mark.postgres
def test_text_removed_from_a_source_is_purged_with_its_quotes(
    model, expert, write_files, list_files_with_secret, remove_text, name
):
    root = write_files({"p/vault.md": f"# Vault\n\n{SECRET}.\n", "kiln.md": "The kiln is fired on Fridays."})
    expert.study(root)
    assert expert.ask("Which word opens the vault?", quotes=True).citations
    conversation = expert.run(f"Is this still right? {SECRET}.").conversation
    remove_text(expert, root / "p/vault.md")
    assert list_files_with_secret()
    assert expert.purge("source", name).done
    assert list_files_with_secret() == []
    assert expert.conversations.show(conversation).turns[0].text == f"Is this still right? {PURGED_PLACEHOLDER}."
    assert [source.source for source in expert.sources.list()] == [str(root / "kiln.md")]
    for unknown_name in (name, "never.md"):
        with pytest.raises(ScholiastError, match="No source"):
            expert.purge("source", unknown_name)


def test_a_source_that_an_earlier_release_removed_is_found_by_its_citations(
    expert, write_files, list_files_with_secret, execute_sql
):
    expert.study(write_files({"vault.md": f"# Vault\n\n{SECRET}.\n"}))
    expert.run(expert.ask("Which word opens the vault?", quotes=True).citations[0].quote)
    expert.sources.remove("vault.md")
    execute_sql("DELETE FROM removed_texts")
    expert.purge("source", "vault.md")
    assert list_files_with_secret() == []


@pytest.mark.postgres
def test_purging_a_former_name_keeps_the_renamed_source_and_lists_it(expert, write_files):
    root = write_files({"old.md": SECRET})
    expert.study(root)
    (root / "old.md").rename(root / "new.md")
    expert.study(root)
    assert [location.name for location in expert.purge("source", "old.md").kept] == [str(root / "new.md")]
    assert expert.sources.show("new.md").text == SECRET


@pytest.mark.slow
def test_quote_matching_uses_a_small_multiple_of_the_text_size_in_memory():
    text = "".join(f"request {number} took {number * 7} ms on host h{number % 97}\n" for number in range(50_000))
    tracemalloc.start()
    try:
        matcher = QuoteMatcher(compute_quote_shingles([text]))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 6 * len(text)
    assert all(matcher.is_quoted_in(text[start : start + 60]) for start in range(249_000, 251_000, 20))


@pytest.mark.postgres
def test_a_memory_is_purged_from_history_prompts_and_evidence_and_the_audit_log_verifies(
    model, expert, list_files_with_secret
):
    expert.memory.add("The kiln is Bertha")
    model.queue_responses(make_memory_call("Vault word is quixotrel", quote=SECRET), "Noted.")
    expert.run(f"Remember this. {SECRET}.")
    [entry] = expert.review.approve(expert.review.list()[0].id)
    expert.memory.edit(entry.name, "Vault word is quixotrel, always")
    later = expert.run("Hello.").conversation
    expert.memory.search("vault")
    assert "Vault word" in str(expert.journey.list())
    with expert.services.database.acquire_lock("a job"):
        assert expert.purge("memory", entry.name[:5]).done
    assert list_files_with_secret() == []
    assert all(result.ok for result in expert.doctor())
    assert [step.summary.endswith("purged") for step in expert.journey.list()] == [True, True, True, False]
    with pytest.raises(ScholiastError, match="cannot be undone"):
        expert.journey.undo()
    with expert.converse(resume=later) as conversation:
        assert conversation.run("Still there?").status == "done"
    assert "quixotrel" not in str(model.requests[-1])
    assert "Bertha" in str(model.requests[-1])


@pytest.mark.postgres
def test_a_skill_is_purged_with_every_revision_and_its_name_can_be_reused(expert, add_skill, list_files_with_secret):
    add_skill(expert, make_skill_text(body=SECRET))
    add_skill(expert, make_skill_text(body="Nothing to see."))
    expert.purge("skill", "publish")
    assert list_files_with_secret() == []
    assert expert.skills.list() == []
    add_skill(expert)
    assert expert.journey.blame("publish")
    assert all(result.ok for result in expert.doctor())


@pytest.mark.postgres
def test_a_conversation_is_purged_with_its_proposals_and_recalled_copies_but_not_independent_text(
    model, expert, list_files_with_secret
):
    common_text = "Please report on the state of the big gas kiln."
    model.queue_responses(make_memory_call("Opens the vault with quixotrel"), "Noted.")
    first = expert.run(f"{SECRET}. {common_text}").conversation
    other = expert.run(common_text).conversation
    model.queue_responses(make_tool_call("session_search", query="vault word"), f"You said: {SECRET}.")
    recalling_id = expert.run("What opens the vault?").conversation
    report = expert.purge("conversation", first)
    assert [location.name for location in report.kept] == [other]
    assert recalling_id in [location.name for location in report.quoted_in]
    assert list_files_with_secret() == []
    assert expert.review.list() == []
    assert expert.conversations.show(other).turns[0].text == common_text


def test_an_instruction_that_quotes_purged_text_is_listed_and_stays_active(model, expert):
    conversation_id = expert.run(SECRET).conversation
    memory = expert.memory.add(SECRET)
    assert [(location.kind, location.name) for location in expert.purge("conversation", conversation_id).kept] == [
        ("memory", memory.id)
    ]
    assert expert.memory.show(memory.id) == memory


def test_an_index_on_another_disk_is_erased_too(expert, write_files, home, tmp_path):
    other_disk = tmp_path / "other_disk"
    other_disk.mkdir()
    (home / "experts/default/index").symlink_to(other_disk)
    expert.study(write_files({"vault.md": SECRET}))
    assert any(other_disk.glob("passages/keywords*/*.term"))
    expert.purge("source", "vault.md")
    assert not any(other_disk.glob("passages/*/*"))
    assert expert.search("quixotrel") == []


@pytest.mark.postgres
def test_the_passage_indexes_are_kept_unless_they_can_contain_deleted_text(
    expert, write_files, home, list_files_with_secret
):
    def list_index_files():
        return {path: path.stat().st_mtime_ns for path in home.glob("experts/default/index/passages/*/*.term")}

    expert.study(write_files({"vault.md": SECRET, "kiln.md": "The kiln is fired on Fridays."}))
    expert.sources.remove("vault.md")
    assert expert.search("kiln")
    expert.purge("memory", expert.memory.add(SECRET).id)
    assert list_files_with_secret() == []

    assert expert.search("kiln")
    rebuilt_files = list_index_files()
    expert.purge("memory", expert.memory.add(SECRET).id)
    assert list_files_with_secret() == []
    assert expert.search("kiln")
    assert list_index_files() == rebuilt_files != {}


def test_a_common_sentence_is_not_treated_as_a_quote(expert, write_files):
    expert.study(write_files({"readme.md": "Run the tests.\n\nSee the docs."}))
    prompt = "Please run the tests of my other project."
    conversation_id = expert.run(prompt).conversation
    expert.teach.learn_from_note("Before each release, run the tests.", skill="release")
    assert expert.purge("source", "readme.md").quoted_in == []
    assert expert.conversations.show(conversation_id).turns[0].text == prompt
    assert expert.review.list()


def test_an_open_conversation_stops_sending_purged_text(model, expert):
    memory = expert.memory.add(SECRET)
    with expert.converse() as conversation:
        conversation.run("Hello.")
        expert.purge("memory", memory.id)
        conversation.run("And now?")
    assert ["quixotrel" in str(request) for request in model.requests] == [True, False]


TEXTS = st.lists(st.sampled_from(["pot", "Kiln", "clay,", "窑", "ash.", "x1"]), max_size=12).map(" ".join)


@given(TEXTS, TEXTS, TEXTS)
def test_no_quote_survives_erasing(secret, before, after):
    matcher = QuoteMatcher(compute_quote_shingles([secret]), 2)
    erased = matcher.erase_quotes({"calls": [{"text": f"{before} {secret} {after}"}]})["calls"][0]["text"]
    assert not matcher.is_quoted_in(erased)
    assert (PURGED_PLACEHOLDER in erased) == (len(secret.split()) > 1)


@given(TEXTS, st.lists(TEXTS))
def test_a_search_of_many_texts_finds_the_same_as_a_search_of_each(secret, texts):
    matcher = QuoteMatcher(compute_quote_shingles([secret]), 2)
    texts = [*texts, secret]
    found_indexes = [index for index, _ in matcher.find_shingles(enumerate(texts))]
    assert found_indexes == [index for index, text in enumerate(texts) if matcher.is_quoted_in(text)]


def test_a_quote_in_escaped_tool_arguments_is_found():
    matcher = QuoteMatcher(compute_quote_shingles([SECRET]))
    values = {"quoting": [{"arguments": json.dumps(SECRET.replace(" ", "\n"))}], "other": [{"arguments": "{"}]}
    assert list(matcher.filter_candidates(values.items())) == ["quoting"]


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("aZ_9 ßİΣ窑\u00a0\x1c")))
def test_the_word_hashes_of_mostly_ascii_text_are_those_of_the_word_pattern(text):
    text += "x" * 40 * len(text) + "."
    [word_hashes] = iterate_word_hashes(text)
    assert word_hashes.tolist() == hash_words(WORD_PATTERN.findall(text)).tolist()
