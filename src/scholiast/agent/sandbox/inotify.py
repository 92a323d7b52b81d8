"""File system notifications: which directories changed, and which files a command opened."""

import ctypes
import errno
import os
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inotify_simple import INotify

# The statfs types of ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS. On network and FUSE file systems,
# inotify does not report changes made by other hosts.
_LOCAL_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010}
_STATFS_WORD_COUNT = 64


@dataclass
class DirectoryChanges:
    directories: set[str] = field(default_factory=set)
    moved_trees: set[str] = field(default_factory=set)  # every directory under these paths is stale
    is_complete: bool = True


class DirectoryWatcher:
    """Reports changed directories. If any cannot be watched, it becomes inactive and reports incomplete changes."""

    def __init__(self) -> None:
        self._directories_by_watch: dict[int, str] = {}
        self._local_devices: set[int] = set()
        self._inotify = _open_inotify()
        if self._inotify:
            weakref.finalize(self, self._inotify.close)

    @property
    def is_active(self) -> bool:
        return self._inotify is not None

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None

    def add_watch(self, directory: str, device: int) -> None:
        """Watch the entries of `directory`, which is on the file system `device`."""
        if not self._inotify:
            return
        from inotify_simple import flags, masks

        if device not in self._local_devices:
            if not _is_on_local_file_system(directory):
                self.close()
                return
            self._local_devices.add(device)
        mask = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE | masks.MOVE
        try:
            self._directories_by_watch[self._inotify.add_watch(directory, mask)] = directory
        except OSError:
            if os.access(directory, os.R_OK):  # for an unreadable directory, its parent reports a later chmod
                self.close()

    def read_changes(self) -> DirectoryChanges:
        """Return the changes since the previous call. The kernel queues an event before the changing call returns."""
        if not self._inotify:
            return DirectoryChanges(is_complete=False)
        from inotify_simple import flags

        changes = DirectoryChanges()
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                changes.is_complete = False
            directory = self._directories_by_watch.get(event.wd)
            if directory is None:
                continue
            changes.directories.add(directory)
            if event.mask & flags.IGNORED:
                del self._directories_by_watch[event.wd]
            elif event.mask & flags.ISDIR and event.name:
                subdirectory = os.path.join(directory, event.name)
                changes.directories.add(subdirectory)
                if event.mask & (flags.MOVED_FROM | flags.MOVED_TO):
                    changes.moved_trees.add(subdirectory)
        return changes


class OpenedFileTracker:
    """Reports which of `paths` any process opens. A file that cannot be watched counts as opened."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._inotify = _open_inotify() if paths else None
        self._paths_by_watch: dict[int, str] = {}
        self._unwatched_paths: list[str] = []
        if self._inotify is None:
            self._unwatched_paths = [path for path in paths if os.path.exists(path)]
            return
        from inotify_simple import flags

        mask = flags.OPEN | flags.MOVE_SELF | flags.ATTRIB  # a new hard link is reported as a change of attributes
        for path in paths:
            try:
                self._paths_by_watch[self._inotify.add_watch(path, mask)] = path
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                    self._unwatched_paths.append(path)

    def read_opened_paths(self) -> list[str]:
        """Return the paths that were opened since the previous call."""
        events = self._inotify.read(timeout=0) if self._inotify else []
        watches = dict.fromkeys(event.wd for event in events if event.wd in self._paths_by_watch)
        return [*self._unwatched_paths, *(self._paths_by_watch[watch] for watch in watches)]

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()


def _open_inotify() -> INotify | None:
    """Return None on other systems than Linux, and if the user's limit on inotify instances is reached."""
    if sys.platform != "linux":
        return None
    from inotify_simple import INotify  # imported here, because the watchdog must start quickly

    try:
        return INotify()
    except OSError:
        return None


def _is_on_local_file_system(path: str) -> bool:
    """Call statfs(2) directly, because `os.statvfs` omits the file system type."""
    statfs_result = (ctypes.c_uint32 * _STATFS_WORD_COUNT)()
    if ctypes.CDLL(None).statfs(os.fsencode(path), statfs_result) < 0:
        return False
    return statfs_result[0] in _LOCAL_FILE_SYSTEMS
