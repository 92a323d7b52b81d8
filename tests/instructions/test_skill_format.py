import pytest
from support.model_responses import make_skill_text

pytestmark = pytest.mark.slow

LONG_DESCRIPTION = "long " * 213 + "end"


def encode_with_bom_and_crlf(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize(
    ("front_matter", "expected_description"),
    [
        ("description: Tidy logs. Use when: disk is low", "Tidy logs. Use when: disk is low"),
        ("description: Fix issue #12\nversion: 1.0\nallowed-tools:\n  - Read\n  - Bash(git:*)", "Fix issue #12"),
        ("description: >\n  Folded\n  text\nmetadata:\n  hermes: {tags: [a]}", "Folded text"),
        ("description: Runs on\n  two lines: really", "Runs on two lines: really"),
        ('description: "Quoted: yes"\nargument-hint: [a] [b]', "Quoted: yes"),
        pytest.param(f"description: {LONG_DESCRIPTION}", LONG_DESCRIPTION, id="long"),
    ],
)
@pytest.mark.parametrize("encode_text", [str.encode, encode_with_bom_and_crlf])
def test_published_skills_load_unchanged(expert, add_skill, home, front_matter, expected_description, encode_text):
    data = encode_text(f"---\nname: no\n{front_matter}\n---\nDo it.\n")
    add_skill(expert, data)
    assert expert.skills.show("no").description == expected_description
    assert (home / "experts/default/skills/no/SKILL.md").read_bytes() == data


def test_invalid_skills_are_reported_with_their_cause_and_the_rest_are_added(run_cli, write_files):
    write_files(
        {
            "notes/SKILL.md": make_skill_text("meeting-notes"),
            "same-name/SKILL.md": make_skill_text("meeting-notes"),
            "undescribed/SKILL.md": "---\nname: undescribed\n---\nText.",
            "unclosed/SKILL.md": "---\nname: unclosed\ndescription: x\nText.",
            "empty/SKILL.md": "",
        }
    )
    assert "--yes" in run_cli("skills", "add", ".", status=2).stderr
    errors = run_cli("skills", "add", ".", "--yes", status=1).stderr
    for cause in ("collides", "no description", "not closed", "is empty"):
        assert cause in errors
    assert [skill["name"] for skill in run_cli("skills", "--json").json] == ["meeting-notes"]
    run_cli("skills", "show", "meeting-notes")


def test_a_symlink_out_of_the_skill_is_refused(expert, write_files, tmp_path):
    directory = write_files({"s/SKILL.md": make_skill_text()})
    (tmp_path / "private").write_text("x")
    (directory / "s/notes.md").symlink_to(tmp_path / "private")
    assert "leads out" in expert.skills.add(directory).failed[0].reason
    assert expert.skills.list() == []
