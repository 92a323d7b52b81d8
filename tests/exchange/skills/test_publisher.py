"""Publishing signed skills, verifying them on install, and exporting."""

import json
import subprocess

import pytest
from skills_ref import read_properties, validate
from support.model_responses import make_skill_text, make_tool_call

from scholiast import Expert
from scholiast.core.errors import ScholiastError

pytestmark = pytest.mark.slow


def run_command(*command):
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def registry(tmp_path, write_config):
    for name in ("ann", "bob"):
        run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name)
        (tmp_path / f"{name}.signers").write_text(f"{name}@example.org {(tmp_path / f'{name}.pub').read_text()}")
    run_command("git", "init", "-q", tmp_path / "registry")
    write_config(f"[skills]\npublish = true\nregistry = '{tmp_path / 'registry'}'\nsigning_key = '{tmp_path / 'ann'}'")
    return tmp_path / "registry"


@pytest.fixture
def published_skill(registry, expert, add_skill):
    add_skill(expert, **{"notes é.md": "Notes.\n"})
    expert.publisher.publish("publish", lambda publication: True)
    return registry / "skills/publish"


@pytest.fixture
def other_expert():
    with Expert.open("reader") as other_expert:
        yield other_expert


def test_publishing_is_off_by_default(expert, add_skill):
    add_skill(expert)
    with pytest.raises(ScholiastError, match="Publishing is off"):
        expert.publisher.publish("publish", lambda publication: True)


def test_publishing_asks_and_sends_only_usage_counts(registry, model, expert, add_skill, run_cli):
    add_skill(expert)
    model.queue_responses(make_tool_call("skill_view", name="publish"), "Done.")
    expert.run("Publish the vase for Ingeborg")
    run_cli("skills", "publish", "publish", stdin="n\n", status=1)
    assert not (registry / "skills").exists()
    assert "Photograph each pot" in run_cli("skills", "publish", "publish", stdin="y\n").stderr
    files = {file.name: file.read_text() for file in (registry / "skills/publish").iterdir()}
    assert sorted(files) == [".published.json", ".published.json.sig", "SKILL.md"]
    assert "Ingeborg" not in str(files)
    assert json.loads(files[".published.json"])["evidence"] == {"uses": 1, "checked": 0, "passed": 0}


def test_bare_registry_accumulates_skills(registry, expert, add_skill, other_expert, tmp_path):
    bare_repository = tmp_path / "bare.git"
    run_command("git", "init", "-q", "--bare", bare_repository)
    for name in ("one", "two", "one"):
        add_skill(expert, make_skill_text(name))
        expert.publisher.publish(name, lambda publication: True, bare_repository.as_uri())
    assert [
        skill.name for skill in other_expert.installer.offer(bare_repository, signers=tmp_path / "ann.signers").skills
    ] == ["one", "two"]


def test_skill_with_a_secret_is_not_published(registry, expert, add_skill, monkeypatch):
    add_skill(expert, make_skill_text(body="Log in with a8Kq2LmZ7xR4."))
    monkeypatch.setenv("KILN_TOKEN", "a8Kq2LmZ7xR4")
    with Expert.open() as reopened, pytest.raises(ScholiastError, match="secret"):
        reopened.publisher.publish("publish", lambda publication: True)


def test_only_an_allowed_signer_is_accepted(published_skill, registry, other_expert, tmp_path):
    [skill] = other_expert.installer.offer(registry.as_uri(), signers=tmp_path / "ann.signers").skills
    assert "Signed by ann@example.org" in skill.notes[1]
    for signers in (tmp_path / "bob.signers", None):
        assert "not among the allowed" in other_expert.installer.offer(registry, signers=signers).failed[0].reason
    assert "No allowed signer" in other_expert.installer.offer(registry, unverified=True).skills[0].notes[1]


@pytest.mark.parametrize(
    ("file", "expected_error"),
    [("SKILL.md", "SKILL.md changed"), ("added.sh", "added.sh changed"), (".published.json", "signature is invalid")],
)
def test_change_after_signing_is_always_refused(published_skill, other_expert, tmp_path, file, expected_error):
    with (published_skill / file).open("a") as stream:
        stream.write("\n")
    plan = other_expert.installer.offer(published_skill, signers=tmp_path / "ann.signers", unverified=True)
    assert not plan.skills
    assert expected_error in plan.failed[0].reason


def test_removing_the_signature_does_not_bypass_verification(published_skill, other_expert, tmp_path):
    signers = tmp_path / "ann.signers"
    other_expert.installer.accept(other_expert.installer.offer(published_skill, signers=signers).skills)
    for file in published_skill.glob(".published*"):
        file.unlink()
    assert "not signed" in other_expert.installer.offer(published_skill, signers=signers).failed[0].reason
    assert "not signed" in other_expert.installer.update().failed[0].reason


def test_export_passes_skills_ref_and_keeps_every_restriction(expert, add_skill, run_cli, tmp_path):
    fields = "allowed-tools: [Read, Grep]\ndisable-model-invocation: true\nplatforms: [macos]\nmetadata:\n  a: {b: [c]}"
    add_skill(expert, make_skill_text("kiln_v1.2", description=f"Fire --- slowly: #1 {'long ' * 300}\n{fields}"))
    add_skill(expert, make_skill_text("disabled"))
    expert.skills.disable("disabled")
    expert.installer.accept(expert.installer.offer("bundled").skills)
    result = run_cli("skills", "export", tmp_path / "out")
    assert [validate(directory) for directory in (tmp_path / "out").iterdir()] == [[]] * 6
    kiln = read_properties(tmp_path / "out/kiln-v1-2")
    assert kiln.allowed_tools == "Read Grep"
    assert kiln.metadata["disable-model-invocation"] == "true"
    assert kiln.description.startswith("Use only when the user asks for it by name. Fire --- slowly: #1")
    assert "platforms: macos" in result.stderr
    assert "platforms: macos" in (tmp_path / "out/kiln-v1-2/SKILL.md").read_text()
    assert "exists" in expert.publisher.export(tmp_path / "out", "status-note").failed[0].reason
