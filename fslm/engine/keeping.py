"""Save a training's state now and then, and when its job is told to stop."""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fslm.engine.stopping import INTERRUPTED, handle_stops
from fslm.learners.neural.loop import Keeper, State
from fslm.store.snapshots import Snapshot

# A snapshot at most this often, and never for more than a fiftieth of the time.
_LEAST_SECONDS, _PAUSE_FACTOR = 30, 50
_log = logging.getLogger("fslm")


class SnapshotKeeper(Keeper):
    def __init__(self, snapshot: Snapshot, on_save: Callable[[], None]) -> None:
        self.snapshot, self.on_save, self.stopping = snapshot, on_save, False
        self.began = time.monotonic()
        self.next = self.began + _LEAST_SECONDS

    @property
    def seconds(self) -> float:
        """Of all the training so far, in earlier jobs too."""
        return time.monotonic() - self.began

    def resume(self) -> State | None:
        if state := self.snapshot.read():
            self.began -= float(state.pop("seconds"))
            _log.info("going on from step %d, in %s", len(state["losses"]), self.snapshot.path)
        return state

    def due(self) -> bool:
        return self.stopping or time.monotonic() > self.next

    def keep(self, state: State | None) -> None:
        began, stopping = time.monotonic(), self.stopping
        if state is None:
            _log.info(
                "no snapshot: the module changes something besides its parameters and buffers"
            )
        else:
            try:
                self.snapshot.write({**state, "seconds": np.array(self.seconds)})
                self.on_save()
                _log.info("saved the state at step %d", len(state["losses"]))
            except OSError as error:  # only a cache
                _log.warning("no snapshot could be written: %s", error)
        if stopping:
            os._exit(INTERRUPTED)
        self.next = time.monotonic() + max(
            _LEAST_SECONDS, _PAUSE_FACTOR * (time.monotonic() - began)
        )


@contextmanager
def keeping(
    results: Path, keys: Sequence[str], how: str, on_save: Callable[[], None]
) -> Iterator[SnapshotKeeper]:
    """The checkpoints are written inside it, so that a stop never comes between them."""
    keeper = SnapshotKeeper(Snapshot(results, keys, how), on_save)
    handle_stops(lambda *_: setattr(keeper, "stopping", True))
    try:
        yield keeper
        keeper.snapshot.path.unlink(missing_ok=True)
    finally:
        handle_stops(signal.SIG_DFL)
        if keeper.stopping:
            os._exit(INTERRUPTED)
