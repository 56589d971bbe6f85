"""This module saves a training's state, so that an interrupted or a longer training can resume.

The state is saved at intervals, when the job is told to stop, and when the training ends.

A snapshot is the file that holds a saved state. A task here is the training of one network. Its
chain is the set of trainings that differ from it only in where they stop, so that a longer
one can start from the final state of a shorter one. A backend is the code that does the training,
and a stack of models is a group of networks that train as one batched computation.
"""

import logging
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from fslm.engine.processes import INTERRUPTED, handle_stops
from fslm.learners.neural.loop import SnapshotStore
from fslm.learners.neural.progress import State
from fslm.store.snapshots import FinalState, FinalStateCache, Snapshot
from fslm.study.continuation import can_be_continued, chain_key, epochs_of, lies_on_the_way
from fslm.study.tasks import Task

# Snapshots are at least this many seconds apart.
_MIN_SECONDS = 30
# The pause after a snapshot is at least this many times as long as the snapshot took to save, so
# saving takes at most a fiftieth of the time.
_PAUSE_FACTOR = 50
# This is why a network, such as a user's own torch module, may have no state that can be saved.
_WHY_UNSAVED = "the module changes something besides its parameters and buffers"
_log = logging.getLogger("fslm")


class SnapshotSaver(SnapshotStore):
    """The object through which the training loop saves and restores its state in the store.

    `tasks` are the networks that train together: a single one, or the members of a stack of models.
    One file holds all their states, with arrays named "MODEL/NAME", where MODEL is an index into
    `tasks`. The argument `model` of a method is such an index too. `on_save` is called after each
    save of that file.
    """

    def __init__(
        self,
        results: Path,
        final_states: FinalStateCache,
        tasks: Sequence[Task],
        backend_and_device: tuple[str, str],
        on_save: Callable[[], None],
    ) -> None:
        self.final_states = final_states
        self.tasks = tasks
        # A training resumes only with the same backend, device and version of torch, since a change
        # in any of them may change the rounding.
        self.environment = (*backend_and_device, str(torch.__version__))
        keys = [task.key for task in tasks]
        self.snapshot = Snapshot.in_progress(results, keys, " ".join(self.environment))
        self.on_save = on_save
        self.stopping = False
        self.began = time.monotonic()
        self.next_save = self.began + _MIN_SECONDS

    @property
    def seconds(self) -> float:
        """Return the time spent on this training so far, including the time in earlier jobs."""
        return time.monotonic() - self.began

    def resume(self) -> dict[int, State]:
        """Return the state to start from, by model. A model that is left out starts afresh.

        The states come from this training's own snapshot or, failing that, from shorter trainings.
        """
        arrays = self.snapshot.read()
        if not arrays:
            earlier_states = map(self._state_of_shorter_training, self.tasks)
            return {model: state for model, state in enumerate(earlier_states) if state}
        # The start time is moved back by the time that earlier jobs spent on this training.
        self.began -= float(arrays.pop("seconds"))
        states: dict[int, State] = defaultdict(dict)
        for full_name, array in arrays.items():
            model, _, name = full_name.partition("/")
            states[int(model)][name] = array
        # A state holds one loss for each step taken.
        _log.info("going on from step %d, in %s", len(states[0]["losses"]), self.snapshot.path)
        return states

    def _state_of_shorter_training(self, task: Task) -> State | None:
        """Return the final state of the longest stored training that `task` can continue."""
        chain = chain_key(task)
        usable = [
            end
            for end in self.final_states.of(chain)
            if (end.backend, end.device, end.torch) == self.environment
            and lies_on_the_way(end, task)
        ]
        for end in sorted(usable, key=lambda end: -end.steps):
            state = self.final_states.snapshot(chain, end).read()
            if state:
                message = "%s: continuing from its run of %d epochs, at step %d"
                _log.info(message, task.label, end.epochs, end.steps)
                return state
        return None

    def due(self) -> bool:
        """Return whether the training loop should save its state now."""
        return self.stopping or time.monotonic() > self.next_save

    def save(self, states: Sequence[State | None]) -> None:
        """Save every model's state, then exit if the job had been told to stop."""
        began = time.monotonic()
        stopping = self.stopping
        arrays = {}
        for model, state in enumerate(states):
            if state:
                arrays.update({f"{model}/{name}": array for name, array in state.items()})
        if arrays:
            with _warn_if_unsaved():
                self.snapshot.write({**arrays, "seconds": np.array(self.seconds)})
                self.on_save()
                _log.info("saved the state at step %d", len(arrays["0/losses"]))
        else:
            _log.info("no snapshot: %s", _WHY_UNSAVED)
        if stopping:
            os._exit(INTERRUPTED)
        now = time.monotonic()
        self.next_save = now + max(_MIN_SECONDS, _PAUSE_FACTOR * (now - began))

    def save_final_state(self, model: int, state: Callable[[], State | None]) -> None:
        """Cache a model's final state, if a longer training could continue from it."""
        task = self.tasks[model]
        # A limit of zero turns the cache off.
        if not self.final_states.max_bytes:
            return
        if not can_be_continued(task):
            return
        final_state = state()
        if final_state:
            with _warn_if_unsaved():
                steps = len(final_state["losses"])
                end = FinalState(task.key, epochs_of(task), steps, *self.environment)
                self.final_states.add(chain_key(task), end, final_state)
        else:
            _log.info("%s: more epochs would start anew, since %s", task.label, _WHY_UNSAVED)


@contextmanager
def _warn_if_unsaved() -> Iterator[None]:
    """Turn a failed write into a warning, since training can go on without its snapshots."""
    try:
        yield
    except OSError as error:
        _log.warning("a training's state could not be saved: %s", error.strerror)


@contextmanager
def deferring_stops(saver: SnapshotSaver) -> Iterator[SnapshotSaver]:
    """Defer a stop signal until the training has saved its state or the block has ended.

    The caller writes the checkpoints (the finished models' files) inside the block, so that a stop
    cannot leave only some members of a stack of models stored. The snapshot is deleted if the block
    ends without an error.
    """
    handle_stops(lambda *_: setattr(saver, "stopping", True))
    try:
        yield saver
        saver.snapshot.path.unlink(missing_ok=True)
    finally:
        handle_stops(signal.SIG_DFL)
        if saver.stopping:
            os._exit(INTERRUPTED)
