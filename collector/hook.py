"""Forwards a job's kernel output from inside its process to a daemon's socket.

    import collector.hook
    collector.hook.attach("unix:/run/ascdump/ascdump.sock")

It uses an internal interface of CANN 9.2, silences the vendor's console output and dump files, and is untried on
hardware. It imports only the standard library.
"""

import atexit
import ctypes
import multiprocessing.util
import os
import sys
import threading
from contextlib import suppress

from collector.common.errors import AscdumpError
from collector.injob import job, protocol
from collector.injob.forwarder import Forwarder, Settings

__all__ = ["attach", "detach"]

_DEFAULT_ADDRESS = "unix:/run/ascdump/ascdump.sock"

_forwarder: Forwarder | None = None
_lock = threading.RLock()


def attach(to: str | None = None, *, run: str | None = None, queue_bytes: int = 64 << 20) -> None:
    """Take over the runtime's kernel output. Call it after the NPU is initialised, and before the first launch.

    `to` is the daemon's `unix:PATH`; the default is $ASCDUMP_SOCKET, or else unix:/run/ascdump/ascdump.sock. `run`
    names the run, by default after the script; a launcher's rank is added to it. At most `queue_bytes` wait for the
    daemon, and what does not fit is reported as a loss.

    The daemon need not be running. AscdumpError is raised for a wrong argument, or a runtime without the interface.
    Calling it again with the same arguments only takes the output back from whatever has registered since.
    """
    global _forwarder
    path = protocol.socket_path(to or os.environ.get("ASCDUMP_SOCKET") or _DEFAULT_ADDRESS)
    name = protocol.check_run(job.with_rank(run or job.name_of(sys.argv[:1])))
    if queue_bytes <= 0:
        raise AscdumpError("queue_bytes must be positive; leave it out for 64 MiB")
    settings = Settings(os.path.abspath(path), name, queue_bytes)  # noqa: PTH100
    with _lock:
        previous = _forwarder
        forwarder = previous if previous and previous.settings == settings else Forwarder(settings)
        forwarder.backlog.select()
        try:
            _register(forwarder.backlog.callback)
        except AscdumpError:
            (previous or forwarder).backlog.select()
            raise
        _forwarder = forwarder
        forwarder.start()
        if previous and previous is not forwarder:
            previous.flush()
            previous.tell_losses()
        _stop_when_worker_ends()


def detach() -> None:
    """Wait for the runtime's next poll, stop, and deliver what is queued if the daemon is there.

    This happens by itself when the process exits.
    """
    _stop(at_exit=False)


def _stop(*, at_exit: bool) -> None:
    global _forwarder
    with _lock:
        if (forwarder := _forwarder) is None:
            return
        _forwarder = None
        if forwarder.is_in_use or _has_foreign_threads():
            with suppress(KeyboardInterrupt):  # it cuts the wait short, and what is queued still goes
                forwarder.linger()
        # A later exit handler may yet reset the device, which polls once more.
        if at_exit and forwarder.can_outlive_python and forwarder.flush():
            forwarder.bequeath()
            return
        # A forked child that never used the runtime must not call it: its locks may have been held at the fork.
        if forwarder.is_in_use:
            _register(None)
        forwarder.flush()
        forwarder.tell_losses()


def _has_foreign_threads() -> bool:
    """Without one, nothing polls."""
    try:
        return len(os.listdir("/proc/self/task")) > threading.active_count()  # noqa: PTH208
    except OSError:
        return True


def _register(callback: object) -> None:
    try:
        register = ctypes.CDLL("libruntime.so").rtRegisterParseDfxInfoFunc
    except OSError as error:
        raise AscdumpError(f"cannot load CANN's runtime ({error}); source CANN's set_env.sh first") from None
    except AttributeError:
        raise AscdumpError("this runtime has no hook; use CANN 9.2.0-beta.2 or later, or 'ascdump exec'") from None
    register.argtypes, register.restype = [ctypes.c_void_p], ctypes.c_int32
    if (code := register(callback)) and callback:
        raise AscdumpError(f"the runtime refused the hook with error {code}; use 'ascdump exec' instead")


def _stop_when_worker_ends(_: object = None) -> None:
    """The forked workers of multiprocessing end without running atexit."""
    multiprocessing.util.Finalize(None, _stop, kwargs={"at_exit": True}, exitpriority=-1000)


def _after_fork() -> None:
    """The child is a sender of its own. What was queued is the parent's to send."""
    global _forwarder, _lock
    _lock = threading.RLock()
    if inherited := _forwarder:
        inherited.hang_up()
        _forwarder = Forwarder(inherited.settings, lazily=True)
        _forwarder.backlog.select()


atexit.register(_stop, at_exit=True)
os.register_at_fork(after_in_child=_after_fork)
multiprocessing.util.register_after_fork(_stop, _stop_when_worker_ends)
