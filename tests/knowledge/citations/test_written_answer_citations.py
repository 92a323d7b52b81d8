import re

import pytest

from scholiast import Expert

MANUAL = """# Printer

Eco mode is off by default. The idle timeout is 30 seconds. Do not open the rear door.

The fuser heats the toner. It needs a yearly inspection.

| Tray | Capacity |
|---|---|
| upper | 250 sheets |
| lower | 500 sheets |
"""
EXPECTED_VERDICTS = {
    "Eco mode is disabled unless you enable it.": "supported",
    "The fuser has to be inspected every year.": "supported",
    "The lower tray holds 500 sheets.": "supported",
    "Eco mode is off by default, and the idle timeout is 30 seconds.": "supported",
    "Eco mode is on by default.": "unsupported",
    "The idle timeout is 30 minutes.": "unsupported",
    "Open the rear door.": "unsupported",
    "The upper tray holds 500 sheets.": "unsupported",
    'The manual says "the fuser warms up the toner".': "unsupported",
    "The evidence does not say why, but eco mode is on by default.": "unsupported",
    "The idle timeout is 9 hours, but the evidence does not say why.": "unsupported",
}


@pytest.fixture
def ask_with_reply(model, write_files):
    def ask_question(reply, files=None):
        with Expert.open() as expert:
            expert.study(write_files(files or {"manual.md": MANUAL}))
            model.queue_responses(reply)
            return expert.ask("How does the printer work?")

    return ask_question


def test_a_sentence_is_supported_only_if_its_citation_entails_it(ask_with_reply):
    answer = ask_with_reply("\n\n".join(f"{sentence} [1]" for sentence in EXPECTED_VERDICTS))
    assert {check.sentence: check.verdict for check in answer.citation_checks} == EXPECTED_VERDICTS
    assert answer.text.count("[unsupported]") == len(answer.unsupported) == 7
    assert all(citation.quote in MANUAL for citation in answer.citations)


def test_headings_code_and_statements_of_missing_evidence_are_not_claims(ask_with_reply):
    non_claims = [
        "## Settings",
        "**Defaults**",
        "Example:",
        "```ini\neco = off  # page 3\n```",
        "The evidence does not mention the price, the weight or the size.",
        "I could not find who makes it.",
    ]
    text = "\n\n".join([*non_claims, "Eco mode is off by default. [1]"])
    answer = ask_with_reply(text)
    assert (answer.text, len(answer.citation_checks)) == (text, 1)


def test_each_supporting_citation_of_a_sentence_is_kept(ask_with_reply):
    topics = ("Ink is sold by the litre.", "Paper must stay dry.", "Cables are grey.", "Visitors sign in.")
    files = {f"{index}.md": f"# {topic[:5]}\n\n{topic} The printer is blue." for index, topic in enumerate(topics)}
    answer = ask_with_reply("The printer is blue [1][2][3-4].", files)
    assert re.findall(r"\d", answer.text) == ["1", "2", "3", "4"]
    assert len({citation.source for citation in answer.citations}) == 4


def test_without_the_entailment_model_only_a_verbatim_sentence_is_supported(ask_with_reply, write_config):
    write_config('[search]\nentailment_model = ""')
    answer = ask_with_reply("Eco mode is off by default [1]. Open the rear door [1].")
    assert answer.text == "Eco mode is off by default. [1] Open the rear door. [2] [not checked]"
    assert answer.unsupported == ()


def test_a_sentence_in_another_language_is_not_checked(ask_with_reply):
    answer = ask_with_reply("Der Sparmodus ist standardmäßig eingeschaltet und lässt sich nicht ändern [1].")
    assert [check.verdict for check in answer.citation_checks] == ["not_checked"]
