"""Real Mosquitto, and a subscriber that shares no code with ours."""

import getpass
import threading
from functools import cache

import msgpack
import paho.mqtt.client as paho

from tests.support.processes import PATIENCE_S, Process, free_port, is_listening, needs

_matches = cache(paho.topic_matches_sub)  # it builds a tree at each call


class Mosquitto:
    """On a free loopback port, which it keeps across restarts. `lines` follow its `listener` line."""

    def __init__(self, folder, *lines):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self._folder = folder
        self._config = folder / f"mosquitto-{self.port}.conf"
        anonymous = [] if any(line.startswith("allow_anonymous") for line in lines) else ["allow_anonymous true"]
        # Started as root, it would otherwise become a user who cannot read the test's files.
        head = [f"user {getpass.getuser()}", "set_tcp_nodelay true", f"listener {self.port} 127.0.0.1"]
        self._config.write_text("\n".join([*head, *anonymous, *lines, ""]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.__exit__()

    def start(self):
        self.process = Process([needs("mosquitto"), "-c", self._config], self._folder)
        self.process.wait_for(lambda: is_listening(self.port), "Mosquitto to listen")
        return self

    def stop(self):
        self.process.stop()

    def kill(self):
        self.process.kill()

    def freeze(self):
        self.process.freeze()

    def thaw(self):
        self.process.thaw()


class PlainSubscriber:
    """paho and msgpack, as in a user's script: it drops no duplicate and asks for no replay."""

    def __init__(self, port, topic="ascdump/#", login=None):
        #: paho's messages, as they came.
        self.received = []
        subscribed = threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        if login:
            self.client.username_pw_set(*login)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _, __, message: self.received.append(message)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def payloads(self, leaf):
        """Those on `ascdump/<host>/<collector>/<leaf>`; `leaf` may have wildcards."""
        wanted = f"ascdump/+/+/{leaf}"
        return [message.payload for message in self.received[:] if _matches(wanted, message.topic)]

    def messages(self, leaf):
        return [msgpack.unpackb(payload) for payload in self.payloads(leaf)]

    def records(self):
        """Each with its message's identity fields."""
        return [
            {key: value for key, value in message.items() if key != "records"} | record
            for message in self.messages("records")
            for record in message["records"]
        ]
