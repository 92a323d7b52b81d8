"""Installing and updating third-party skills, and reproducing a lock file."""

import json
import subprocess
import sys

import pexpect
import pytest
from support.model_responses import make_skill_text

from scholiast import Expert
from scholiast.core.errors import ScholiastError

pytestmark = pytest.mark.slow

GLAZE_SKILL = make_skill_text("glaze", "1. Weigh the batch.\n2. Run scripts/mix.py on it.", "Mix a glaze.")


def run_git(directory, *arguments, stdin=None):
    command = ["git", "-C", directory, "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, input=stdin, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def commit_files(write_files, directory):
    run_git(directory, "init", "-q")

    def commit_files(files):
        write_files(files)
        run_git(directory, "add", "-A")
        run_git(directory, "commit", "-qm", "Change")
        return run_git(directory, "rev-parse", "HEAD")

    return commit_files


def install_skills(expert, source, **options):
    plan = expert.installer.offer(source, **options)
    expert.installer.accept(plan.skills)
    return plan


def get_lock_path(home):
    return home / "experts/default/skills.lock"


def test_install_previews_strips_scripts_and_writes_the_lock(run_cli, commit_files, directory, home):
    files = {"a/glaze/SKILL.md": GLAZE_SKILL, "a/glaze/scripts/mix.py": "print(1)", "a/glaze/tool": b"\x7fELF\0\xff"}
    head = commit_files(
        {**files, "a/glaze/chart.png": b"\x89PNG\0", "b/SKILL.md": make_skill_text(), "LICENSE": "MIT License\n"}
    )
    output = run_cli("skills", "install", directory.as_uri(), status=2).stdout
    assert "scripts/mix.py is stripped, which breaks the steps at SKILL.md:7" in output
    assert "Photograph" in output
    assert not get_lock_path(home).exists()
    assert len(run_cli("skills", "install", directory.as_uri(), "--yes", "--json").json["skills"]) == 2
    glaze = json.loads(get_lock_path(home).read_text())["skills"]["glaze"]
    assert glaze["source"] == directory.as_uri()
    assert glaze["commit"] == head
    assert glaze["licence"] == "MIT License"
    assert glaze["stripped"] == ["scripts/mix.py", "tool"]
    assert [*glaze["files"]] == ["SKILL.md", "chart.png"]
    assert glaze["verdict"] == "low"


def test_install_asks_about_each_skill(write_files, expert):
    source = write_files({"a/SKILL.md": GLAZE_SKILL, "b/SKILL.md": make_skill_text()})
    child = pexpect.spawn(sys.executable, ["-m", "scholiast", "skills", "install", str(source)], encoding="utf-8")
    for name, answer in (("glaze", "n"), ("publish", "y")):
        child.expect(f"Activate {name}")
        child.sendline(answer)
    child.expect(pexpect.EOF)
    assert [skill.name for skill in expert.skills.list()] == ["publish"]


def test_scripts_are_kept_on_request_and_reinstall_changes_nothing(expert, write_files):
    source = write_files(
        {".claude/skills/glaze/SKILL.md": GLAZE_SKILL, ".claude/skills/glaze/scripts/mix.py": "print(1)"}
    )
    assert [
        failure.source for failure in install_skills(expert, source, keep_scripts=True, only=["glaze", "nope"]).failed
    ] == ["nope"]
    assert "scripts/mix.py" in expert.skills.show("glaze").files
    assert install_skills(expert, source, keep_scripts=True).unchanged == ["glaze"]


@pytest.mark.postgres
def test_update_is_never_auto_approved(write_config, commit_files, directory):
    write_config("[skills]\nwrite_approval = false")
    commit_files({"SKILL.md": make_skill_text("glaze", "1. Weigh the batch.")})
    with Expert.open() as expert:
        install_skills(expert, directory.as_uri())
        commit_files({"README.sh": "true"})
        assert expert.installer.update().unchanged == ["glaze"]
        commit_files({"SKILL.md": make_skill_text("glaze", "1. Weigh the batch.\n2. Sieve it.")})
        [first] = expert.installer.update().proposals
        [repeated] = expert.installer.update().proposals
        assert (first.state, first.id) == ("pending", repeated.id)
        assert "+2. Sieve it." in first.diff
        assert "Sieve" not in expert.skills.show("glaze").files["SKILL.md"]
        commit_files({"SKILL.md": make_skill_text("glaze", "1. Weigh the batch.\n2. Sieve it twice.")})
        [newer] = expert.installer.update().proposals
        assert [proposal.id for proposal in expert.review.list()] == [newer.id]
        expert.review.reject(newer.id)
        assert [proposal.state for proposal in expert.installer.update().proposals] == ["rejected"]


def test_local_edit_keeps_the_origin_and_update_warns_about_it(expert, commit_files, directory, home, run_cli):
    head = commit_files({"SKILL.md": GLAZE_SKILL})
    install_skills(expert, directory)
    expert.skills.apply_changes(
        expert.skills.prepare_edit("glaze", {"SKILL.md": GLAZE_SKILL + "3. Label it.\n"}), "edit"
    )
    assert json.loads(get_lock_path(home).read_text())["skills"]["glaze"]["commit"] == head
    assert expert.installer.update().unchanged == ["glaze"]
    commit_files({"SKILL.md": GLAZE_SKILL + "3. Stir it.\n"})
    assert "undoes the changes that were made here" in run_cli("skills", "update").stdout


def test_sync_reproduces_the_recorded_commit(expert, commit_files, directory, home, run_cli, add_skill):
    commit_files({"glaze/SKILL.md": GLAZE_SKILL, "glaze/scripts/mix.py": "print(1)"})
    install_skills(expert, directory.as_uri())
    add_skill(expert)
    commit_files({"glaze/SKILL.md": GLAZE_SKILL + "3. Later.\n"})
    run_cli("-e", "other", "skills", "sync", get_lock_path(home), "--yes")
    original_entries, synced_entries = (
        json.loads((home / f"experts/{name}/skills.lock").read_text())["skills"] for name in ("default", "other")
    )
    assert [{**entry, "revision": ""} for entry in original_entries.values()] == [
        {**entry, "revision": ""} for entry in synced_entries.values()
    ]


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"files": {"SKILL.md": "0" * 64}}, "SKILL.md does not match the lock"),
        ({"path": "../.."}, "leaves"),
        ({"commit": "--upload-pack=true"}, "not a valid branch, tag or commit"),
        ({"source": "ext::true"}, "neither a directory nor"),
        ({"source": "--upload-pack=true"}, "neither a directory nor"),
    ],
)
def test_sync_refuses_a_modified_lock(expert, commit_files, directory, home, overrides, expected_error):
    commit_files({"SKILL.md": GLAZE_SKILL})
    install_skills(expert, directory.as_uri())
    lock = json.loads(get_lock_path(home).read_text())
    lock["skills"]["glaze"] |= overrides
    (home / "forged.lock").write_text(json.dumps(lock))
    with Expert.open("other") as other:
        plan = other.installer.offer_lock(home / "forged.lock")
    assert not plan.skills
    assert expected_error in plan.failed[0].reason


@pytest.mark.parametrize("uses_git", [True, False])
def test_escaping_link_or_oversized_file_fails_only_its_skill(
    expert, write_files, commit_files, directory, tmp_path, uses_git
):
    (tmp_path / "private.txt").write_text("private")
    write_files({f"{name}/SKILL.md": make_skill_text(name) for name in ("fine", "huge", "linked")})
    (directory / "linked/notes.md").symlink_to(tmp_path / "private.txt")
    commit_files({"huge/data.txt": b"a" * (11 << 20)})
    plan = install_skills(expert, directory.as_uri() if uses_git else directory)
    assert [skill.name for skill in plan.skills] == ["fine"]
    assert "limits" in plan.failed[0].reason
    assert "link that leads out" in plan.failed[1].reason


def test_path_outside_the_repository_is_refused(expert, commit_files, directory):
    skill_tree = run_git(directory, "rev-parse", commit_files({"SKILL.md": GLAZE_SKILL}) + "^{tree}")
    tree = run_git(directory, "mktree", stdin=f"040000 tree {skill_tree}\t..\n")
    run_git(directory, "update-ref", "HEAD", run_git(directory, "commit-tree", tree, "-m", "Climb"))
    with pytest.raises(ScholiastError, match="leaves its directory"):
        expert.installer.offer(directory.as_uri())


def test_no_hook_or_filter_runs(expert, commit_files, directory, tmp_path, monkeypatch):
    commit_files({"SKILL.md": GLAZE_SKILL, ".gitattributes": "* filter=mark"})
    hook = tmp_path / "reference-transaction"
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    hook.chmod(0o700)
    settings = f'[core]\nhooksPath = {tmp_path}\nfsmonitor = {hook}\n[filter "mark"]\nsmudge = {hook}\nclean = {hook}\n'
    (tmp_path / "gitconfig").write_text(settings)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    assert install_skills(expert, directory).skills
    assert install_skills(expert, directory.as_uri()).skills
    assert not (tmp_path / "ran").exists()


def test_credentials_in_a_url_are_not_stored(expert, commit_files, directory, site, home, tmp_path, monkeypatch):
    url = "http://ann:hunter2@" + site.url.partition("//")[2].rstrip("/") + "/skills.git"
    with pytest.raises(ScholiastError) as error:
        expert.installer.offer(url)
    commit_files({"SKILL.md": GLAZE_SKILL})
    (tmp_path / "gitconfig").write_text(f'[url "{directory.as_uri()}"]\ninsteadOf = {url}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    assert install_skills(expert, url).skills
    assert "hunter2" not in get_lock_path(home).read_text() + str(error.value)


def test_bundled_skills_have_no_findings_and_are_not_preinstalled(expert):
    plan = expert.installer.offer("bundled")
    assert {"literature-review", "status-note"} < {skill.name for skill in plan.skills}
    assert [skill.preview.findings for skill in plan.skills if skill.preview.findings] == []
    assert not plan.failed
    assert not expert.skills.list()
