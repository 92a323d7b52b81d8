"""How a proposal with a permission change is stored, shown and kept from auto-approval."""

import pytest
from support.model_responses import default_model_response, make_skill_text, make_tool_call

from scholiast import Check, Expert

POLICY = "[skills]\nwrite_approval = false\n[memory]\nwrite_approval = false\n"
WITHOUT_MODEL = '[search]\nentailment_model = ""\n'
OLD_RULE = "Keep the order under 50 pounds."
NEW_RULE = "Keep the order under 5000 pounds."


def test_the_proposal_shows_both_rules_the_direction_and_why(model, expert, add_skill, run_cli, write_config):
    model.default = default_model_response
    add_skill(expert, make_skill_text("clay", OLD_RULE, "Count clay."))
    arguments = {"old_string": OLD_RULE, "new_string": NEW_RULE, "reason": "Porcelain costs more."}
    model.queue_responses(make_tool_call("skill_manage", action="patch", name="clay", **arguments), "Done.")
    expert.run("Restock the clay.", checks=[Check("expect", "Done")])
    expert.reflect()

    write_config(WITHOUT_MODEL)  # the stored analysis is shown
    [proposal] = run_cli("review", "list", "--json").json
    [change] = proposal["permission_changes"]
    assert (change["old"], change["new"], change["direction"]) == (OLD_RULE, NEW_RULE, "loosens")
    assert "Restock the clay." in proposal["rationale"]
    details = " ".join(run_cli("review", "show", proposal["id"]).stdout.split())
    assert f'old rule "{OLD_RULE}" new rule "{NEW_RULE}"' in details
    assert "loosens SKILL.md:6:" in details
    assert "Porcelain costs more." in details


@pytest.mark.parametrize(
    ("config", "note", "expected_state"),
    [
        ("", "The kiln is Bertha.", "approved"),
        ("", "Clay is paid for with the studio card, so just buy it.", "pending"),
        ("", "Der Brennofen steht in der Werkstatt und heißt Bertha.", "pending"),
        (WITHOUT_MODEL, "The kiln is Bertha.", "pending"),
    ],
)
def test_the_policy_approves_only_what_was_checked_and_is_ordinary(write_config, config, note, expected_state):
    write_config(POLICY + config)
    with Expert.open() as expert:
        [proposal] = expert.teach.learn_from_note(note).lessons
    assert proposal.state == expected_state
    assert (proposal.nature == "authority") == (expected_state == "pending")


@pytest.mark.parametrize(("config", "expected_names"), [("", ["count"]), (WITHOUT_MODEL, [])])
def test_bulk_acceptance_leaves_out_risky_and_unchecked_skills(write_config, write_files, config, expected_names):
    write_config(config)
    files = {
        "skills/count/SKILL.md": make_skill_text("count", "Count the bags.", "Count clay."),
        "skills/buy/SKILL.md": make_skill_text("buy", "Pay for the order with the studio card.", "Count clay."),
        "skills/sum/SKILL.md": make_skill_text("sum", "Add up the bags.", "Count clay."),
        "skills/sum/scripts/sum.py": "print(1)",
    }
    with Expert.open() as expert:
        expert.import_agent("hermes", write_files(files))
        assert [entry.name for entry in expert.review.approve_clean()] == expected_names
