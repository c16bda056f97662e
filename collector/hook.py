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
from typing import Any

from collector.common.errors import AscdumpError
from collector.injob import job, protocol
from collector.injob.blocks import Param, unread_of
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
    try:
        path = protocol.socket_path(to or os.environ.get("ASCDUMP_SOCKET") or _DEFAULT_ADDRESS)
        name = protocol.check_run(job.with_rank(run or job.name_of(sys.argv[:1])))
    except ValueError as error:
        raise AscdumpError(str(error)) from None
    if queue_bytes <= 0:
        raise AscdumpError("queue_bytes must be positive; leave it out for 64 MiB")
    settings = Settings(os.path.abspath(path), name, queue_bytes)  # noqa: PTH100
    with _lock:
        previous = _forwarder
        if previous is None or previous.settings != settings:
            _forwarder = Forwarder(settings)
        try:
            _register(_CALLBACK)
        except AscdumpError:
            _forwarder = previous
            raise
        assert _forwarder
        _forwarder.start()
        if previous and previous is not _forwarder:
            previous.close()
        _detach_when_worker_ends()


def detach() -> None:
    """Stop, and deliver what is queued if the daemon is there. This happens by itself when the process exits."""
    global _forwarder
    with _lock:
        if _forwarder is None:
            return
        # A forked child that never used the runtime must not call it: its locks may have been held at the fork.
        if _forwarder.started:
            _register(None)
        _forwarder.close()
        _forwarder = None


def _on_block(param: Any, consumed: Any) -> None:
    """Runs on the runtime's threads."""
    if not param or (unread := unread_of(param.contents)) is None:
        return
    if consumed:
        consumed[0] = unread.size
    if forwarder := _forwarder:
        forwarder.put(param.contents.device, unread)


#: It lives as long as the process, since a thread of the runtime may be about to call it.
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(Param), ctypes.POINTER(ctypes.c_uint64))(_on_block)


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


def _detach_when_worker_ends(_: object = None) -> None:
    """The forked workers of multiprocessing end without running atexit."""
    multiprocessing.util.Finalize(None, detach, exitpriority=-1000)


def _after_fork() -> None:
    """The child is a sender of its own. What was queued is the parent's to send."""
    global _forwarder, _lock
    _lock = threading.RLock()
    if inherited := _forwarder:
        inherited.hang_up()
        _forwarder = Forwarder(inherited.settings)


atexit.register(detach)
os.register_at_fork(after_in_child=_after_fork)
multiprocessing.util.register_after_fork(detach, _detach_when_worker_ends)
