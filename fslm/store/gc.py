"""This module finds the stored files that `fslm gc` may delete.

These are either the files that nothing uses, or the files that a user wants made again.

Each stored file is named by its key, a hash of its settings and inputs, and is made by a stage,
such as `dataset` or `train`. A checkpoint is a finished model's file. A snapshot is a saved state
from which a network's training can go on; it is saved either in mid-training or at the end (a final
state).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from fslm.core.atomic import abandoned_writes
from fslm.core.errors import FslmError
from fslm.formats.seal import NewerFormatError
from fslm.store import snapshots
from fslm.store.files import Store, decode_record, parents_of

# A write takes seconds, so a temporary file this old has lost its writer.
_ABANDONED_SECONDS = 3_600


def unused_files(store: Store, keys_in_use: Callable[[], set[str]]) -> list[Path]:
    """Return the stored files, snapshots and abandoned temporary files that nothing needs."""
    # The store is listed before `keys_in_use` is called. If a run starts in between, the files
    # that it makes are then not in the listing, and so cannot be taken for unused.
    listed = {stage: store.keys(stage) for stage in store.stages}
    used = keys_in_use()
    paths = []
    for stage, keys in listed.items():
        paths += [store.path(stage, key) for key in sorted(keys - used)]
        paths += abandoned_writes(store.folder(stage), _ABANDONED_SECONDS)

    # A snapshot of a training in progress is needed only until its checkpoint is stored.
    # `unfinished` holds the keys that are in use but not stored yet. The pattern "[!.]*" leaves out
    # temporary files, whose names start with a dot.
    folder = snapshots.in_progress_folder(store.results)
    unfinished = used.difference(*listed.values())
    snapshot_paths = [
        path for path in folder.glob("[!.]*") if _checkpoint_key(path) not in unfinished
    ]
    snapshot_paths += abandoned_writes(folder, _ABANDONED_SECONDS)

    # A training's final state is kept for as long as its checkpoint is in use.
    final_states = snapshots.FinalStateCache(store.results)
    snapshot_paths += [path for path in final_states.files() if _checkpoint_key(path) not in used]
    # The cache has a folder for each chain, a set of trainings that differ only in where they stop.
    for chain_folder in final_states.folder.glob("*"):
        snapshot_paths += abandoned_writes(chain_folder, _ABANDONED_SECONDS)
    return [path for path in paths if not _has_newer_format(path)] + sorted(snapshot_paths)


def _checkpoint_key(snapshot: Path) -> str:
    """Return the key of the checkpoint that a snapshot belongs to, which starts its name."""
    return snapshot.name.split("-")[0]


def with_descendants(store: Store, keys: Iterable[str]) -> list[Path]:
    """Return the paths of these files, and of every stored file that was made from one of them.

    They are deleted together, because a file that is made again may be rounded differently, and
    would then no longer match the files that were made from its old version. The snapshots of such
    files go too, or a later training would go on from one that saw the old data.
    """
    paths = {}
    children = defaultdict(list)
    for stage in store.stages:
        for key in store.keys(stage):
            paths[key] = store.path(stage, key)
            with suppress(FslmError):  # A damaged file is left for `fslm verify` to report.
                for parent in parents_of(store.read(stage, key).record).values():
                    children[parent.key].append(key)
    found = descendants(children, keys)
    in_progress = snapshots.in_progress_folder(store.results).glob("[!.]*")
    saved_states = [*in_progress, *snapshots.FinalStateCache(store.results).files()]
    snapshot_paths = [path for path in saved_states if _checkpoint_key(path) in found]
    return sorted(paths[key] for key in found if key in paths) + sorted(snapshot_paths)


def descendants(children: Mapping[str, list[str]], keys: Iterable[str]) -> set[str]:
    """Return these keys, their children, and so on."""
    found: set[str] = set()
    waiting = list(keys)
    while waiting:
        key = waiting.pop()
        if key not in found:
            found.add(key)
            waiting += children.get(key, [])
    return found


def _has_newer_format(path: Path) -> bool:
    """Return whether a file has the format of a later release of fslm.

    Such a file is never called unused, since it belongs to a study that this release cannot plan.
    """
    try:
        decode_record(path.read_bytes(), path.suffix)
    except FslmError as error:
        return isinstance(error, NewerFormatError)
    return False
