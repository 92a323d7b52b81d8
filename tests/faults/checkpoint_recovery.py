"""The workloads of the kill trials for checkpoints. No version of a file may be lost."""

import shutil
import stat

from faults.child_processes import write_files
from faults.crash_recovery import Workload
from support.fake_model_server import FakeReply, FakeToolCall

_FILE_COUNT = 60
_TEMPORARY_PREFIX = ".scholiast-"


def make_files(version, indexes):
    return {f"shelf{index % 6}/{index}.txt": f"Pot {index}, {version}.\n" * 200 for index in indexes}


def read_tree(directory):
    """Return the mode and the content of each file under `directory`, by relative path."""
    return {
        str(path.relative_to(directory)): (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
        for path in directory.rglob("*")
        if path.is_file()
    }


class _CheckpointWorkload(Workload):
    def create_model_response(self, request):
        if request["messages"][-1]["role"] == "tool":
            return "Edited."
        files = make_files("by the agent", range(_FILE_COUNT - 4, _FILE_COUNT + 2))
        calls = [FakeToolCall("write_file", {"path": path, "content": content}) for path, content in files.items()]
        return FakeReply(calls=calls)

    def set_up(self, expert):
        self._workspace = write_files(self.mutable_directory / "work", make_files("original", range(_FILE_COUNT)))
        (self._workspace / "shelf0/0.txt").chmod(0o755)
        self._original_tree = read_tree(self._workspace)

    def get_state(self, expert):
        return read_tree(self._workspace)

    def _run_turn(self, expert):
        assert expert.run("Edit the files.", self._workspace).status == "done"

    def _assert_files_are_whole(self, old_tree, new_tree):
        """Each file has its version in `old_tree` or in `new_tree`, and is missing only if one of them lacks it."""
        tree = {path: file for path, file in read_tree(self._workspace).items() if _TEMPORARY_PREFIX not in path}
        for path in tree.keys() | old_tree.keys() | new_tree.keys():
            assert tree.get(path) in (old_tree.get(path), new_tree.get(path)), path

    def _assert_restores(self, expert, checkpoint_id, expected_tree):
        assert not expert.checkpoints.restore(checkpoint_id).failed
        assert read_tree(self._workspace) == expected_tree


class CheckpointCreationWorkload(_CheckpointWorkload):
    """A turn that takes the first checkpoint of a workspace, and then replaces and adds files."""

    def run_steps(self, expert):
        self._run_turn(expert)
        yield "edited"

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        self._assert_files_are_whole(self._original_tree, final_state)
        if acknowledged:
            assert read_tree(self._workspace) == final_state
        if read_tree(self._workspace) != self._original_tree:
            [checkpoint] = expert.checkpoints.list()
            self._assert_restores(expert, checkpoint.id, self._original_tree)


class CheckpointRestoreWorkload(_CheckpointWorkload):
    """A restore that replaces, recreates and removes files whose current versions are in no checkpoint yet."""

    def set_up(self, expert):
        super().set_up(expert)
        self._run_turn(expert)
        [checkpoint] = expert.checkpoints.list()
        self._checkpoint_id = checkpoint.id
        write_files(self._workspace, make_files("by the user", range(10, _FILE_COUNT + 10)))
        shutil.rmtree(self._workspace / "shelf1")
        shutil.rmtree(self._workspace / "shelf2")
        write_files(self._workspace, {"shelf2": "A file in place of a directory.", "new/deep/note.txt": "New."})
        self._edited_tree = read_tree(self._workspace)

    def run_steps(self, expert):
        assert not expert.checkpoints.restore(self._checkpoint_id).failed
        yield "restored"

    def assert_valid_after_kill(self, expert, acknowledged, final_state):
        """Repeat the killed restore, and then undo both."""
        self._assert_files_are_whole(self._edited_tree, self._original_tree)
        self._assert_restores(expert, self._checkpoint_id, self._original_tree)
        *_, oldest_undo_checkpoint, _ = expert.checkpoints.list()
        self._assert_restores(expert, oldest_undo_checkpoint.id, self._edited_tree)
