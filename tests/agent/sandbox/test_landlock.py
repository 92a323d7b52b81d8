"""What differs under Landlock. The other sandbox tests also run under it, through the `run_shell` fixture."""

import json
import subprocess
import sys

import pytest
from support.model_responses import make_tool_call

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("sandbox_backend", ["Landlock"], indirect=True)]

# Refuses user namespaces as Docker's default profile does, checks that it did, and then runs the command line.
REFUSE_NAMESPACES = """
import errno, os, sys
from contextlib import suppress
from seccompy import CmpOp, Filter
syscall_filter = Filter()
syscall_filter.errno("clone3", errno.ENOSYS)
for name in ("unshare", "clone"):
    syscall_filter.errno(name, errno.EPERM, args=[(0, CmpOp.MASKED_EQ, os.CLONE_NEWUSER, os.CLONE_NEWUSER)])
syscall_filter.load()
with suppress(PermissionError):
    os.unshare(os.CLONE_NEWUSER)
    sys.exit("A user namespace was created.")
os.environ["PATH"] = os.defpath
os.execv(sys.executable, [sys.executable, "-m", "scholiast", *sys.argv[1:]])
"""
COMMIT_COMMAND = "git -c user.name=A -c user.email=a@b commit -q --allow-empty -m One"


def test_without_user_namespaces_a_command_is_confined_and_needs_no_consent(sandbox_backend, model, directory):
    model.queue_responses(make_tool_call("terminal", command="touch inside ../outside; echo $TMPDIR"), "Done.")
    command = [sys.executable, "-c", REFUSE_NAMESPACES, "run", "Go.", "--json"]
    result = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    assert (result["status"], result["tainted_by"]) == ("done", [])
    assert "Permission denied" in model.requests[1]["messages"][-1]["content"]
    assert (directory / "inside").exists()
    assert not (directory.parent / "outside").exists()


def test_a_credential_file_in_the_workspace_needs_consent_or_a_grant(run_shell, write_files):
    write_files({".env": "DB_HOST=internal\n"})
    assert "nobody is here" in run_shell("cat .env").text
    output = run_shell("cat .env", consent=lambda request: request.action.endswith("/.env"))
    assert output.text == "DB_HOST=[secret removed]\n"
    assert not output.result.tainted_by
    assert run_shell("cat .env", settings={"grants.read": [".env"]}).text == "DB_HOST=internal\n"


def test_a_credential_file_of_the_enclosing_repository_is_unreadable(run_shell, write_files):
    workspace = write_files({".env": "DB_HOST=internal\n", "README": "public\n", "app/main.py": ""})
    (workspace / "alias").symlink_to(".env")
    subprocess.run(["git", "init", "-q"], check=True)
    output = run_shell("cat ../README ../.env ../alias", workspace="app")
    assert output.text.startswith("public\n")
    assert output.text.count("Permission denied") == 2


def test_a_command_ends_with_its_shell_and_sees_no_other_process(run_shell):
    output = run_shell("sleep 600 & timeout 0.01 sleep 600; setsid -w true; cat /proc/$PPID/cmdline; exit 7")
    assert "Operation not permitted" in output.text
    assert output.text.endswith("Permission denied\nExit status 7.")


def test_hooks_and_the_history_of_a_submodule_are_restored(run_shell, directory, tmp_path):
    module = directory / ".git/modules/library"
    setup = f"git init -q; mkdir .git/modules; git init -q --separate-git-dir {module} library; cd library"
    subprocess.run(f"{setup}; {COMMIT_COMMAND}", shell=True, check=True)
    hook = directory / ".git/hooks/pre-push"
    hook.write_text("exit 1")
    hook.chmod(0o750)
    (tmp_path / "outside").mkdir()
    assert not run_shell(f"cd library; {COMMIT_COMMAND}").failed
    assert run_shell(f"rm -rf .git/hooks .git/modules; ln -s {tmp_path}/outside .git/hooks").failed
    assert (hook.read_text(), hook.stat().st_mode & 0o777) == ("exit 1", 0o750)
    assert not list((tmp_path / "outside").iterdir())
    assert subprocess.check_output(["git", "-C", "library", "log", "--format=%s"]) == b"One\nOne\n"
