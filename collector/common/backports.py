"""What asyncio gained in Python 3.11. A third of the official CANN images have 3.10."""

import sys

if sys.version_info >= (3, 11):
    from asyncio import Runner, TaskGroup, timeout, timeout_at
    from builtins import BaseExceptionGroup, ExceptionGroup
else:
    from exceptiongroup import BaseExceptionGroup, ExceptionGroup
    from taskgroup import Runner, TaskGroup, timeout, timeout_at

__all__ = ["BaseExceptionGroup", "ExceptionGroup", "Runner", "TaskGroup", "timeout", "timeout_at"]
