"""Stands in as a container's first process. When that one ends the kernel kills all others, the copier too."""

import os
import signal
import time
from contextlib import suppress

#: A process that the job left behind may hold its stdout for ever.
COPIER_S = 10


def continue_as_child(copier: int, unused: tuple[int, ...]) -> None:
    """Returns only in a child, which becomes the job. We close `unused`, and end after the job and `copier`."""
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if (job := os.fork()) == 0:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    for fd in unused:
        os.close(fd)
    statuses: dict[int, int | None] = {job: None, copier: None}
    while (status := _reap(statuses)[job]) is None:
        got = signal.sigwaitinfo(signal.valid_signals())
        # What a terminal sends has reached the job already, but for its hangup.
        if got.si_code <= 0 or got.si_signo == signal.SIGHUP:
            os.kill(job, got.si_signo)
    until = time.monotonic() + COPIER_S
    while _reap(statuses)[copier] is None and (left := until - time.monotonic()) > 0:
        signal.sigtimedwait([signal.SIGCHLD], left)
    os._exit(status if status >= 0 else 128 - status)


def _reap(statuses: dict[int, int | None]) -> dict[int, int | None]:
    """Every orphan in the container is our child too."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in statuses:
                statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses
