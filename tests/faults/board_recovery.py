"""The workload of the kill trials for the board: add, claim, finish, review and deliver."""

import json
import time

from faults.crash_recovery import Workload
from support.model_responses import make_tool_call

from scholiast.jobs.board.task import Task

_CHECKED_PROMPT = "Write the list."
_REVIEWED_PROMPT = "Write the letter."
_RESULT_TEXT = "It is written."


class BoardWorkload(Workload):
    """One task that its check completes, and a dependent task that the owner completes. Each delivers a file."""

    def create_model_response(self, request):
        if request["messages"][-1]["role"] == "tool":
            return _RESULT_TEXT
        name = "letter" if _REVIEWED_PROMPT in str(request["messages"][-1]["content"]) else "list"
        return make_tool_call("write_file", path=f"{name}.txt", content=f"The {name}.")

    def set_up(self, expert):
        self._workspace = self.mutable_directory / "work"
        self._workspace.mkdir()
        self._delivery_log = self.mutable_directory / "deliveries.jsonl"
        self._delivery_log.touch()

    def run_steps(self, expert):
        start_time = time.time()
        checked_id = self._ensure_task(expert, _CHECKED_PROMPT, checks=(("file", "list.txt"),))
        yield "added", checked_id
        reviewed_id = self._ensure_task(expert, _REVIEWED_PROMPT, depends_on=(checked_id,))
        yield "added", reviewed_id
        runner = expert.board.runner
        while task_id := runner.find_next_task():  # as the worker does
            runner.run_task(task_id)
            yield "ran", task_id
            expert.jobs.deliveries.send_pending({"telegram": self._record_delivery}, start_time)
        if expert.board.show(reviewed_id).status == "review":
            expert.board.complete(reviewed_id)
        yield "completed", reviewed_id
        expert.jobs.deliveries.send_pending({"telegram": self._record_delivery}, start_time)

    def get_state(self, expert):
        deliveries = self._read_deliveries()
        state = []
        for view in expert.board.list():
            assert all(delivery.status == "sent" for run in view.runs for delivery in run.deliveries), view
            results = [(run.text, deliveries[run.id]) for run in view.runs if run.status != "unknown"]
            state.append((view.task.prompt, view.status, results))
        return state

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        views = {view.id: view for view in expert.board.list()}
        expected_statuses = {"added": ("todo", "blocked", "review", "done"), "ran": ("review", "done")}
        for action, task_id in acknowledged:
            assert views[task_id].status in expected_statuses.get(action, ("done",)), (action, views[task_id])
        for view in views.values():
            run_statuses = [run.status for run in view.runs]
            assert run_statuses in ([["ran"]] if view.status in ("review", "done") else [[], ["unknown"]]), view
            for run in view.runs:
                [delivery] = run.deliveries
                assert delivery.status == "pending" or run.id in self._read_deliveries(), run

    def _ensure_task(self, expert, prompt, **fields):
        """Return the id of the task with `prompt`, and add the task if there is none."""
        for view in expert.board.list():
            if view.task.prompt == prompt:
                return view.id
        return expert.board.add(Task(prompt, workspace=str(self._workspace), deliver=("telegram:1",), **fields)).id

    def _record_delivery(self, chat_id, message):
        run_id = int(message.body.rpartition("\nRun ")[2].partition(",")[0])
        files = {file.name: file.content.decode() for file in message.files}
        with self._delivery_log.open("a") as log:
            log.write(json.dumps([run_id, _RESULT_TEXT in message.body, files]) + "\n")

    def _read_deliveries(self):
        """Return, by run id, whether the delivered message had the result, and its files."""
        entries = map(json.loads, self._delivery_log.read_text().splitlines())
        return {run_id: (has_result, files) for run_id, has_result, files in entries}
