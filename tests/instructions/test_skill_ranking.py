from dataclasses import replace

import pytest

from scholiast import Expert
from scholiast.instructions.prompt_context import MAX_LISTED_SKILLS
from scholiast.instructions.skills import create_skill_content

DESCRIPTIONS = {
    "payroll": "Calculate wages, deductions and payslips.",
    "zq-export": "Run the zq17 exporter.",
    **{f"protein-{index}": f"Sequence protein number {index}." for index in range(MAX_LISTED_SKILLS)},
}
PARAPHRASE = "The employees are waiting for their salaries."


@pytest.fixture
def skills_directory(write_files):
    return (
        write_files(
            {
                f"skills/{name}/SKILL.md": create_skill_content(name, description, "Do it.").text
                for name, description in DESCRIPTIONS.items()
            }
        )
        / "skills"
    )


@pytest.mark.postgres
def test_a_message_gets_skills_by_meaning_and_by_keyword(model, expert, skills_directory):
    expert.skills.add(skills_directory)
    model.default = "Done."
    for message, expected_name in [(PARAPHRASE, "payroll"), ("Sequence each protein, then zq17.", "zq-export")]:
        expert.run(message)
        assert f"- {expected_name}:" in model.requests[-1]["messages"][-1]["content"]


def test_a_replayed_skill_ranks_like_a_stored_one(model, expert, skills_directory):
    expert.skills.add(skills_directory)
    with expert.converse() as conversation:
        stored_context = conversation.prompt_context
    replay_context = replace(stored_context, skill_overrides={"payroll": stored_context.get_skill("payroll")})
    for query in (PARAPHRASE, "payslips for protein 7", "zq17"):
        assert replay_context.find_skills(query) == stored_context.find_skills(query)
    assert replay_context.find_skills(PARAPHRASE)[0].startswith("- payroll:")
    assert "payroll" not in str(replace(stored_context, skill_overrides={"payroll": None}).find_skills(PARAPHRASE))


def test_skills_are_found_by_keyword_without_an_embedder(model, write_config, skills_directory):
    write_config('search.embedder = ""')
    model.default = "Done."
    with Expert.open() as expert:
        expert.skills.add(skills_directory)
        expert.run("Print the payslips.")
    assert "- payroll:" in model.requests[-1]["messages"][-1]["content"]
