"""No job outlives its run. Snakemake's own answer to SIGTERM is to let running jobs finish."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

# The Snakemake process that starts the jobs on this machine.
OWNER_VARIABLE = "FSLM_OWNER"
INTERRUPTED = 130
_POLL_SECONDS, _GRACE_SECONDS = 0.2, 3


class Terminator:
    """In the Snakemake process: makes SIGTERM do what Ctrl-C does."""

    def __init__(self, jobs_run_here: bool) -> None:
        self.asked, self._jobs_run_here, self._closed = False, jobs_run_here, threading.Event()
        self._ender = threading.Thread(target=self._end_jobs, daemon=True)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._stop)

    def _stop(self, *_: object) -> None:
        if self.asked:
            return
        self.asked = True
        if self._jobs_run_here:
            self._ender.start()
        raise KeyboardInterrupt  # on a cluster, Snakemake then cancels its jobs

    def _end_jobs(self) -> None:
        """Again and again, since a job may be just about to start."""
        import psutil

        began, seen = time.monotonic(), dict[psutil.Process, None]()
        while not self._closed.is_set():
            late = time.monotonic() - began > _GRACE_SECONDS
            found = [p for p in psutil.Process().children(recursive=True) if p not in seen]
            seen |= dict.fromkeys(found)
            for process in seen if late else found:
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
            self._closed.wait(_POLL_SECONDS)
        for process in seen:
            with suppress(psutil.Error):
                process.kill()

    def close(self) -> None:
        self._closed.set()
        if self._ender.is_alive():
            self._ender.join()


def is_running(process: int) -> bool:
    """One that has ended, and that its parent has not yet waited for, is not."""
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    return True


def owner_is_running() -> bool:
    return is_running(int(os.environ.get(OWNER_VARIABLE, os.getpid())))


def exit_with(parent: int) -> None:
    """In a job: end this process once `parent` or Snakemake has, even by SIGKILL."""

    def watch() -> NoReturn:
        while os.getppid() == parent and owner_is_running():
            time.sleep(_POLL_SECONDS)
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
