"""The diff that a chat shows for each edit."""

import json


def test_a_patch_has_a_diff_with_the_files_line_numbers(run_tool, write_files, model):
    write_files({"a.txt": "".join(f"line {number}\n" for number in range(1, 101))})
    finished = run_tool("patch", path="a.txt", old_string="line 50\n", new_string="fifty\n")
    context_before = " line 47\n line 48\n line 49\n"
    context_after = " line 51\n line 52\n line 53\n"
    assert (
        finished.diff == f"--- a.txt\n+++ a.txt\n@@ -47,7 +47,7 @@\n{context_before}-line 50\n+fifty\n{context_after}"
    )
    assert "line 47" not in json.dumps(model.requests[-1])


def test_a_diff_shows_no_secret(run_tool, write_files):
    write_files({".env": "DB_PASS=correcthorse\n"})
    diff = run_tool("patch", path=".env", old_string="DB_PASS=", new_string="MODE=dev\nDB_PASS=").diff
    assert "+MODE=" in diff
    assert "correcthorse" not in diff


def test_a_large_rewrite_has_no_diff(run_tool, write_files):
    write_files({"a.txt": "old\n" * 3000})
    assert "too large" in run_tool("write_file", path="a.txt", content="new\n" * 3000).diff
