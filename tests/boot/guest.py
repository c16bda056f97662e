"""A virtual machine with no network, driven through a shell on its second serial port."""

import base64
import os
import select
import subprocess
import time

from tests.boot.image import USER
from tests.support.processes import needs

#: Emulation on a busy host is slow.
PATIENCE_S = 900
_END = b"@@ status "


class Guest:
    def __init__(self, kernel, disk):
        self._kernel, self._disk, self._unread = kernel, disk, b""

    def boot(self):
        console = self._disk.with_name("console.log")
        print(f"booting; the console is in {console}")
        self._qemu = subprocess.Popen(
            [
                *(needs("qemu-system-x86_64"), "-nodefaults", "-display", "none", "-m", "1G", "-no-reboot"),
                # Its clock goes by its instructions, so that a busy host makes nothing in it time out.
                *("-machine", "q35,accel=tcg", "-icount", "shift=0", "-cpu", "Nehalem", "-kernel", self._kernel),
                *("-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 panic=-1 mitigations=off"),
                *("-drive", f"file={self._disk},format=raw,if=none,id=disk,cache=unsafe"),
                *("-device", "nvme,serial=disk,drive=disk", "-serial", f"file:{console}", "-serial", "stdio"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread = b""
        self._read_until(b"ready\n")

    def cut_power(self):
        """What the guest had not yet written to its disk is gone."""
        with self._qemu:
            self._qemu.kill()

    def attempt(self, script, user="root"):
        """The exit status, and stdout and stderr together."""
        login = f"runuser -u {USER} -- env XDG_RUNTIME_DIR=/run/user/$(id -u {USER}) " if user == USER else ""
        encoded = base64.b64encode(script.encode()).decode()
        line = f'{login}sh -ec "$(echo {encoded} | base64 -d)" </dev/null; echo "{_END.decode()}$?"\n'
        self._qemu.stdin.write(line.encode())
        output = self._read_until(_END).decode(errors="replace")
        status = int(self._read_until(b"\n"))
        print(f"{user}$ {script}\n{output[-3000:]}")
        return status, output

    def run(self, script, user="root"):
        status, output = self.attempt(script, user)
        assert status == 0, output
        return output

    def wait_until(self, condition, user="root"):
        """`condition` is a shell command."""
        self.run(f"until {condition}; do sleep 1; done", user)

    def _read_until(self, mark):
        deadline = time.monotonic() + PATIENCE_S
        while mark not in self._unread:
            assert select.select([self._qemu.stdout], [], [], max(deadline - time.monotonic(), 0))[0], self._unread
            data = os.read(self._qemu.stdout.fileno(), 1 << 16)
            assert data, "the guest has stopped"
            self._unread += data
        before, _, self._unread = self._unread.partition(mark)
        return before
