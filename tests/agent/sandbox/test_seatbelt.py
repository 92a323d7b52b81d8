"""Checks the generated profile only. No test runs it on macOS."""

from scholiast.agent.sandbox.launcher import LaunchRequest
from scholiast.agent.sandbox.path_policy import PathPolicy
from scholiast.agent.sandbox.seatbelt import SeatbeltLauncher
from scholiast.agent.workspace import Workspace
from scholiast.core.settings.schema import GrantSettings


def test_denials_follow_grants_and_paths_are_parameters(tmp_path, home):
    workspace = tmp_path / 'a") (allow default'
    launcher = SeatbeltLauncher(PathPolicy(Workspace(workspace, home), GrantSettings()), tmp_path / "temporary", None)
    request = LaunchRequest([f"{workspace}/.git/hooks"], [f"{workspace}/.env"], None, is_background=False)
    _, _, profile, *arguments = launcher.build_invocation(["true"], request).arguments

    def get_rule(path):
        name = next(argument[2:].partition("=")[0] for argument in arguments if argument.endswith(f"={path}"))
        return next(rule for rule in profile.splitlines() if f'"{name}"' in rule)

    assert "allow default" not in profile
    assert "network" not in profile
    assert profile.rindex("(allow ") < profile.index("(deny file-")
    assert get_rule(workspace).startswith("(allow file-read* file-write* ")
    assert get_rule(workspace / ".git/hooks").startswith("(deny file-write* ")
    assert get_rule(workspace / ".git").startswith("(deny file-write-unlink ")
    assert get_rule(workspace / ".env").startswith("(deny file-read* ")
    assert get_rule(home).startswith("(deny file-read* ")
