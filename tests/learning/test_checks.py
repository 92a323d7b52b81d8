import pytest
from support.model_responses import make_tool_call

from scholiast import Check, ScholiastError

ANSWER = 'All  DONE:\n```json\n{"rows": [{"n": 3, "ok": true}]}\n```'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "passing_value", "failing_value"),
    [
        ("command", "test -s out.json", "touch ../outside"),
        pytest.param("expect", "all done", "nothing", marks=pytest.mark.postgres),
        ("forbid", "error", "Done"),
        ("match", r"^All\s+DONE:$", r"^DONE"),
        ("file", "out.json", "../home/turns.lock"),
        ("json", "rows.0.ok=true", "rows.0.n=4"),
        ("json", "out.json:state=ready", "out.json:state.deeper=ready"),
    ],
)
def test_each_kind_of_check_decides_the_run_status(model, expert, write_files, kind, passing_value, failing_value):
    write_files({"out.json": '\ufeff{"state": "ready"}'})
    model.default = ANSWER
    assert expert.run("Go.", checks=[Check(kind, passing_value)]).status == "done"
    result = expert.run("Go.", checks=[Check(kind, passing_value), Check(kind, failing_value)])
    assert [check.passed for check in result.checks] == [True, False]
    assert result.status == expert.conversations.list()[0].status == "failed"


@pytest.mark.parametrize(("kind", "value"), [("expect", " "), ("match", "("), ("json", "field"), ("unknown", "x")])
def test_an_invalid_check_is_refused(kind, value):
    with pytest.raises(ScholiastError):
        Check(kind, value)


def test_project_checks_apply_only_as_approved(model, expert, write_files, run_cli):
    def run_with_tool_call():
        model.queue_responses(make_tool_call("read_file", path="."))
        return expert.run("Go.")

    write_files({".scholiast.toml": '[checks]\ncommand = ["false"]'})
    assert run_with_tool_call().status == "done"
    assert "not approved" in run_with_tool_call().notices[0]
    assert "--yes" in run_cli("review", "project", status=2).stderr
    run_cli("review", "project", "--yes")
    assert run_with_tool_call().status == "failed"
    assert expert.run("Just talk.").checks == ()
    write_files({".scholiast.toml": '[checks]\ncommand = "true"'})
    assert run_with_tool_call().checks == ()
    assert "has changed" in run_with_tool_call().notices[0]
    write_files({".scholiast.toml": '[checks]\n\ncomand = "true"'})
    assert "line 3" in run_cli("review", "project", "--yes", status=1).stderr
