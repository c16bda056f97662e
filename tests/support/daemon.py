"""`ascdump run` as a process, with the test in systemd's place."""

import json
import re
import signal
import socket
import threading
from http.client import HTTPConnection
from uuid import uuid4

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import ASCDUMP, PATIENCE_S, Process


class Daemon(Process):
    def __init__(self, args, folder, env=None, through=(ASCDUMP,), **options):
        """`through` is the command that `run` and its flags are appended to."""
        args = list(map(str, args))
        if "--config" not in args:
            assert {"--broker", "--embedded-port"} & {*args}, "a test must keep off the default port"
            args += [] if "--http" in args else ["--http", "off"]
        #: The lines that it sent to systemd.
        self.notified = []
        name = f"ascdump-test-{uuid4().hex}"
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind(f"\0{name}")
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        env = {"NOTIFY_SOCKET": f"@{name}", "XDG_STATE_HOME": folder / "state", **(env or {})}
        super().__init__([*through, "run", *args], folder, env, **options)

    def __exit__(self, *_):
        super().__exit__()
        self._systemd.shutdown(socket.SHUT_RDWR)
        self._listener.join()
        self._systemd.close()

    def wait_ready(self, times=1):
        self.wait_for(lambda: self.notified.count("READY=1") >= times, "the daemon to be ready")
        return self

    def wait_connected(self, times=1):
        self.wait_for_log("connected to the broker", times)
        return self

    def reload(self):
        """Returns when the reload is done, or refused."""
        times = self.notified.count("READY=1")
        self.signal(signal.SIGHUP)
        self.wait_ready(times + 1)

    @property
    def status(self):
        return next((line[7:] for line in reversed(self.notified) if line.startswith("STATUS=")), "")

    def get(self, path):
        """The status and text of a page. The daemon needs `--http 127.0.0.1:0`."""
        connection = HTTPConnection(re.findall(r"/healthz on http://(\S+)", self.stderr)[-1], timeout=PATIENCE_S)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def health(self):
        status, text = self.get("/healthz")
        return status, json.loads(text)

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        values = [s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]
        assert values, f"there is no {name} with {labels}"
        return sum(values)

    def _listen(self):
        while datagram := self._systemd.recv(4096):
            self.notified += datagram.decode().split("\n")
