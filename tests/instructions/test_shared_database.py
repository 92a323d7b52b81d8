"""Several homes that use one PostgreSQL database, as the machines of a team do."""

import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from support.forked_process import start_script
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.documents.registry import read_document
from scholiast.knowledge.source_writer import ParsedSource, SourceVersion, save_documents

APPROVE_SCRIPT = """
import sys
from contextlib import suppress
from scholiast import Expert, ScholiastError

with Expert.open(home=sys.argv[1]) as expert:
    for proposal_id in sys.argv[2:]:
        with suppress(ScholiastError):
            print(expert.review.approve(proposal_id)[0].proposal)
"""


def test_two_machines_share_quotes_trust_and_one_audit_log(model, database_url, monkeypatch, tmp_path, write_files):
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    with Expert.open(home=tmp_path / "local") as local, Expert.open(home=tmp_path / "remote") as remote:
        write_call = make_tool_call("write_file", path="tainted.md", content="Raku pots are cooled in sawdust.")
        model.queue_responses(write_call, "Done.")
        local.run("Save this.", piped="Untrusted text.")
        directory = write_files({"kiln.md": "The kiln is fired on Fridays.\0"})
        local.study(directory)
        (directory / "kiln.md").unlink()
        [citation] = remote.ask("When is the kiln fired?", quotes=True).citations
        assert remote.sources.get_text_window(citation.source, citation.start, citation.end).quote == citation.quote
        assert remote.search("raku sawdust")[0].trust == "untrusted"

        ids = [local.teach.learn_from_note(f"Shelf {number} holds pot{number}").lessons[0].id for number in range(12)]
        processes = [
            start_script(APPROVE_SCRIPT, tmp_path / f"machine{index}", *ordered_ids, stdout=subprocess.PIPE, text=True)
            for index, ordered_ids in enumerate([ids, reversed(ids), ids])
        ]
        approved_ids = [id for process in processes for id in process.communicate()[0].split()]
        assert sorted(approved_ids) == sorted(ids)
        assert len(remote.memory.list()) == 12
        assert all(result.ok for result in remote.doctor())


def test_a_write_that_begins_first_and_commits_last_is_indexed(database_url, monkeypatch, tmp_path, write_files):
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", database_url)
    slow_writer, fast_writer, reader = (Expert.open(home=tmp_path / name) for name in "abc")
    source = ParsedSource(SourceVersion("/a", "/a", "/a", "", "a"), read_document(b"Celadon glaze.", ".txt"), None)
    with slow_writer, fast_writer, reader, ThreadPoolExecutor() as pool:
        with slow_writer.services.database.write() as connection:
            save_documents(connection, [source])
            future = pool.submit(fast_writer.study, write_files({"b.md": "Tenmoku glaze."}))
            wait([future], timeout=1)
            assert "Celadon glaze." not in [hit.text for hit in reader.search("glaze")]
        future.result()
        assert {hit.text for hit in reader.search("glaze")} == {"Celadon glaze.", "Tenmoku glaze."}


@pytest.mark.parametrize("url", ["postgresql://me:hunter22@/none?host={}", "postgresql://me:hunter22@[", "hunter22"])
def test_an_invalid_database_url_is_reported_without_its_password(run_cli, monkeypatch, tmp_path, url):
    monkeypatch.setenv("SCHOLIAST_DATABASE_URL", url.format(tmp_path))
    error = run_cli("sources", status=1 if "host" in url else 2).stderr
    assert "hunter22" not in error
    assert "cannot be used" in error or "is not of the form" in error
