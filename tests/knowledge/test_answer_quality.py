"""What an extractive answer declines, completes, splits and prefers."""

from pathlib import Path

import pytest

from scholiast import Expert

pytestmark = pytest.mark.slow

STEP_DETAIL = "Write the result in the log book, and tell the duty manager before you go on to anything else. " * 3
STEPS = ["Close the gas valve", "Open the damper", "Remove the pots", "Sweep the shelves", "Relight the pilot burner"]
DOCUMENTS = {
    "settings.md": """# Kilnd

Kilnd controls the studio's kilns.

## ramp_rate

Sets how fast the temperature climbs. The default is 150 degrees an hour.

## soak_minutes

Sets how long the peak temperature is held. The default is 20 minutes.

## Resetting the controller

To reset the controller, run:

```sh
kilnd reset --all
```

Warning: This erases every stored program.
""",
    "recovery.md": "# Recovery after a flame failure\n\nFollow these steps after a flame failure:\n\n"
    + "\n\n".join(f"{number}. {step}. {STEP_DETAIL}" for number, step in enumerate(STEPS, 1)),
    "travel.md": """# Travel

The on-call potter is paid 90 pounds a week.

| City | Hotel limit per night |
|---|---|
| London | 200 pounds |
| Berlin | 150 euros |
""",
}


@pytest.fixture(scope="module")
def studio_expert(tmp_path_factory):
    directory = tmp_path_factory.mktemp("studio")
    for name, content in DOCUMENTS.items():
        (directory / name).write_text(content)
    with Expert.open("studio", tmp_path_factory.mktemp("home")) as expert:
        expert.study(directory)
        yield expert


def join_quotes(answer):
    return "\n".join(citation.quote for citation in answer.citations)


@pytest.mark.parametrize(
    ("question", "expected_term"),
    [
        ("What is the default of cooling_rate?", "cooling_rate"),
        ("hotel limit in Paris", "Paris"),
        ("what does kilnd reset --hard do", "--hard"),
    ],
)
def test_a_subject_that_no_source_has_is_declined_and_named(studio_expert, question, expected_term):
    answer = studio_expert.ask(question)
    assert answer.status == "unknown"
    assert answer.missing_terms == (expected_term,)
    assert expected_term in answer.text
    assert answer.nearest


@pytest.mark.parametrize(
    ("question", "expected_quote", "expected_note"),
    [
        ("what is the defualt ramp_rate", "150 degrees", 'I read "defualt" as "default".'),
        ("how much is the oncall potter paid", "90 pounds", 'I read "oncall" as "on-call".'),
    ],
)
def test_a_typo_is_corrected_and_reported(studio_expert, question, expected_quote, expected_note):
    answer = studio_expert.ask(question)
    assert expected_quote in join_quotes(answer)
    assert answer.notes == (expected_note,)


def test_a_procedure_is_quoted_whole_across_passages(studio_expert):
    answer = studio_expert.ask("When do I sweep the shelves after a flame failure?")
    positions = [join_quotes(answer).index(text) for text in ["Follow these steps", *STEPS]]
    assert positions == sorted(positions)
    [highlighted] = [citation for citation in answer.citations if citation.highlight]
    assert "Sweep the shelves" in highlighted.quote[slice(*highlighted.highlight)]


def test_a_command_is_quoted_with_the_warning_after_it(studio_expert):
    quote = studio_expert.ask("How do I reset the controller?").citations[0].quote
    assert "kilnd reset --all" in quote
    assert quote.endswith("This erases every stored program.")


@pytest.mark.parametrize(
    "question",
    [
        "what are the defaults for ramp_rate and soak_minutes",
        "How fast does the temperature climb, and how long is the peak temperature held?",
    ],
)
def test_each_part_of_a_question_is_answered(studio_expert, question):
    quotes = join_quotes(studio_expert.ask(question))
    assert "150 degrees" in quotes
    assert "20 minutes" in quotes


def test_a_declined_part_is_named_beside_the_answered_one(studio_expert):
    answer = studio_expert.ask("What is the default ramp_rate, and what is the default fan_speed?")
    assert answer.status == "answered"
    assert "150 degrees" in join_quotes(answer)
    assert answer.unanswered_parts == ("what is the default fan_speed?",)
    assert answer.missing_terms == ("fan_speed",)
    assert "I don't know the answer to this part" in answer.text


def test_the_newest_of_many_versions_answers_and_crowds_out_nothing(expert, write_files):
    text = "# Firing policy\n\nThe gas kiln is fired for {} hours, and must cool overnight before it is opened."
    files = {f"policy-v{version}.md": text.format(version + 5) for version in range(1, 61)}
    files["gloves.md"] = "# Safety\n\nWear leather gloves when the gas kiln is opened."
    expert.study(write_files(files))
    answer = expert.ask("How many hours is the gas kiln fired?")
    assert answer.status == "answered"
    assert "65 hours" in answer.citations[0].quote
    assert len(answer.superseded) == 59
    assert [Path(hit.source).name for hit in expert.search("gas kiln fired")] == ["policy-v60.md", "gloves.md"]


def test_two_sources_that_are_not_versions_still_disagree(expert, write_files):
    text = "# Firing policy\n\nThe gas kiln is fired for {} hours, and must cool overnight before it is opened."
    expert.study(write_files({"studio.md": text.format(8), "supplier.md": text.format(10)}))
    assert expert.ask("How many hours is the gas kiln fired?").status == "disputed"


def test_a_low_rated_source_answers_only_if_no_other_does(expert, write_files):
    files = {
        "manual.md": "# cone_size\n\nThe cone_size parameter is read only at start, so a change needs a restart.",
        "note.md": "# Notes\n\nYou can change cone_size without a restart.\n\n## Tea\n\nThe kettle is in the shed.",
    }
    directory = write_files(files)
    expert.study(directory)
    expert.sources.rate(str(directory / "note.md"), "low")
    assert "needs a restart" in expert.ask("can I change cone_size without a restart").citations[0].quote
    assert "shed" in join_quotes(expert.ask("Where is the kettle?"))


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("Резервные копии хранятся тридцать дней.", "Как долго хранятся резервные копии?"),
        ("バックアップは三十日間保存されます。", "バックアップはどのくらい保存されますか？"),
        ("Τα αντίγραφα ασφαλείας φυλάσσονται τριάντα ημέρες.", "Πόσο καιρό φυλάσσονται τα αντίγραφα;"),
    ],
)
def test_one_small_file_answers_in_a_non_latin_script(expert, write_files, text, question):
    expert.study(write_files({"note.md": text}))
    assert join_quotes(expert.ask(question)) == text


def test_numbered_records_are_not_versions(expert, write_files):
    expert.study(write_files({f"{number}.md": f"The batch holds {number}0 bowls." for number in range(1, 6)}))
    assert len(expert.search("how many bowls does the batch hold")) == 5


@pytest.mark.parametrize("numbers", [(1, 2, 3), (1, 1, 1)])
def test_steps_with_listings_between_them_are_one_procedure(expert, write_files, numbers):
    steps = [
        f"{number}. {step}. {STEP_DETAIL}\n\n```\nkilnd log\n```" for number, step in zip(numbers, STEPS, strict=False)
    ]
    expert.study(write_files({"shutdown.md": "# Shutdown\n\n" + "\n\n".join(steps)}))
    quotes = join_quotes(expert.ask("When do I open the damper in a shutdown?"))
    assert [step for step in STEPS if step in quotes] == STEPS[:3]


def test_an_everyday_synonym_finds_the_passage_that_has_the_formal_word(expert, write_files):
    files = {
        "gifts.md": "# Gifts\n\nRecord any gift from a supplier in the register.",
        "awards.md": "# Awards\n\nEach potter gets a gift after ten years.",
    }
    expert.study(write_files(files))
    assert "supplier" in expert.search("vendor gift", rerank=False)[0].text
    assert "supplier" in expert.ask("gift from a vendor").citations[0].quote


def test_the_passage_with_a_rare_code_outranks_those_about_codes_in_general(expert, write_files):
    topics = ["printed", "logged", "numbered", "translated", "cleared", "grouped", "stored", "reported", "sorted"]
    files = {
        f"{topic}.md": f"# How a fault code is {topic}\n\nWhat a fault code is, and how each fault code is {topic}."
        for topic in topics
    }
    files["list.md"] = "# Appendix\n\n| Value | Condition |\n|---|---|\n| 22K07 | door_open |\n| 31B02 | no_flame |\n"
    expert.study(write_files(files))
    assert "31B02" in expert.search("what is fault code 31B02")[0].text


def test_only_the_row_that_was_asked_about_is_quoted(expert, write_files):
    expert.study(write_files({"clays.csv": "clay,price\nporcelain,31 euros\nstoneware,18 euros\nraku,22 euros\n"}))
    answer = expert.ask("What is the price of stoneware?")
    assert [citation.quote for citation in answer.citations] == ["clay: stoneware | price: 18 euros"]


def test_the_new_text_of_an_email_is_quoted_without_the_history_that_it_replaces(expert, write_files):
    body = "The firing now starts at 19:30.\n\nOn Monday, the studio wrote:\n> The firing starts at 18:00.\n"
    expert.study(write_files({"firing.eml": f"From: studio@example.org\nSubject: Re: Thursday\n\n{body}"}))
    answer = expert.ask("When does the firing start?")
    assert "19:30" in answer.text
    assert "18:00" not in answer.text
