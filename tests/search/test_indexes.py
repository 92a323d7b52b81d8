import shutil

import pytest
from hypothesis import given, settings, strategies as st

from scholiast import Expert
from scholiast.core.model_hub import download_file
from scholiast.core.progress import ignore_progress
from scholiast.core.settings.schema import SearchSettings

pytestmark = pytest.mark.slow

FILES = {"rain.md": "Leave early if it is raining.", "tax.md": "File the return before April."}
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def get_top_hit_text(expert, query):
    hits = expert.search(query)
    assert hits.degraded == ()
    return hits[0].text


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def truncate_data_files(index_directory):
    for path in list_files(index_directory):
        if path.name not in ("mark.json", "meta.json"):
            path.write_bytes(b"")


def delete_data_files(index_directory):
    for path in list_files(index_directory):
        if path.name != "mark.json":
            path.unlink()


def delete_checkpoints(index_directory):
    for path in list_files(index_directory):
        if path.name == "mark.json":
            path.unlink()


@pytest.mark.postgres
@pytest.mark.parametrize("corrupt_index", [shutil.rmtree, truncate_data_files, delete_data_files, delete_checkpoints])
def test_indexes_are_rebuilt_from_the_database(expert, write_files, home, corrupt_index):
    expert.study(write_files(FILES))
    index_directory = home / "experts/default/index"
    corrupt_index(index_directory)
    with Expert.open() as reopened_expert:
        assert get_top_hit_text(reopened_expert, "wet weather") == FILES["rain.md"]
        assert len(reopened_expert.search("April")) == 2
        assert reopened_expert.study().embedded == 0


def test_crash_before_the_checkpoint_is_saved_duplicates_no_entries(expert, write_files, home):
    expert.study(write_files(FILES))
    checkpoints = {path: path.read_bytes() for path in home.rglob("mark.json")}
    expert.study(write_files({"bus.md": "The bus leaves at noon."}))
    for path, content in checkpoints.items():
        path.write_bytes(content)
    with Expert.open() as reopened_expert:
        assert reopened_expert.study().passages == len(reopened_expert.search("bus")) == 3


def test_crash_during_a_deletion_does_not_block_the_keyword_index(write_files, home, write_config, tmp_path):
    write_config('[search]\nembedder = ""\nreranker = ""')
    index_directory = home / "experts/default/index"
    directory = write_files(FILES)
    with Expert.open() as expert:
        expert.study(directory)
        shutil.copytree(index_directory, tmp_path / "before")
        (directory / "rain.md").unlink()
        expert.study()
    [deletion_file] = index_directory.rglob("*.del")
    shutil.copy(deletion_file, tmp_path / "before" / deletion_file.relative_to(index_directory))
    shutil.rmtree(index_directory)
    shutil.copytree(tmp_path / "before", index_directory)
    with Expert.open() as reopened_expert:
        assert not reopened_expert.search("raining")
        assert get_top_hit_text(reopened_expert, "April") == FILES["tax.md"]


@pytest.mark.postgres
def test_open_expert_finds_what_another_process_wrote(expert, write_files, run_cli):
    expert.study(write_files(FILES))
    expert.search("bus")
    run_cli("study", write_files({"bus.md": "The bus leaves at noon."}))
    assert get_top_hit_text(expert, "public transport") == "The bus leaves at noon."


def test_vectors_of_different_embedders_are_kept_separate(write_files, write_config):
    with Expert.open() as expert:
        expert.study(write_files(FILES))
    write_config(f'[search]\nembedder = "{MULTILINGUAL_EMBEDDER}"')
    with Expert.open() as expert:
        hits = expert.search("April")
        assert [hit.text for hit in hits] == [FILES["tax.md"]]
        assert "2 of 2" in hits.degraded[0]
        assert expert.study().embedded == 2
        assert get_top_hit_text(expert, "Steuererklärung abgeben") == FILES["tax.md"]
        assert expert.ask("如果下雨怎么办？").citations[0].quote == FILES["rain.md"]


def test_search_without_encoders_succeeds_and_reports_degradation(
    write_files, write_config, run_cli, site, monkeypatch
):
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    write_config('[search]\nembedder = "nobody/nothing"\nreranker = "/no/such/directory"')
    assert "nobody/nothing is not available" in run_cli("study", write_files(FILES), status=1).stderr
    result = run_cli("search", "April", "--json")
    assert result.json[0]["text"] == FILES["tax.md"]
    assert "degraded" in result.stderr
    answer = run_cli("ask", "When is the return filed?", "--json").json
    assert answer["status"] == "answered"
    assert len(answer["degraded"]) == 2


def test_cached_encoders_make_no_hub_requests(expert, write_files, run_cli, site, monkeypatch):
    expert.study(write_files(FILES))
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    assert run_cli("ask", "When is the return filed?", "--json").json["degraded"] == []
    assert site.requested_paths == []


def test_local_encoder_shares_vectors_with_the_same_encoder_from_the_hub(expert, write_files, write_config):
    expert.study(write_files(FILES))
    checkpoint = download_file(SearchSettings.embedder, "model.safetensors", ignore_progress, "").parent
    write_config(f"[search]\nembedder = '{checkpoint}'")
    with Expert.open() as reopened_expert:
        assert get_top_hit_text(reopened_expert, "wet weather") == FILES["rain.md"]


VOCABULARY = ["apple", "mango", "lemon", "grape"]


@pytest.mark.postgres
@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.lists(st.sampled_from(VOCABULARY), min_size=1)), max_size=4))
def test_index_matches_the_directory_after_any_sequence_of_edits(expert, directory, directory_states):
    for words_by_filename in directory_states:
        for path in directory.iterdir():
            path.unlink()
        for name, words in words_by_filename.items():
            (directory / f"{name}.md").write_text("".join(f"# Fruit\n\n{word}\n\n" for word in words))
        expert.study(directory)
        hits = expert.search(" ".join(VOCABULARY), limit=1000)
        expected = [(f"{directory}/{name}.md", word) for name, words in words_by_filename.items() for word in words]
        found = [(source, hit.text) for hit in hits for source in (hit.source, *hit.duplicates)]
        assert set(found) == set(expected)
        assert hits.degraded == ()
