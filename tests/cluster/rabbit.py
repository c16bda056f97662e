"""A RabbitMQ cluster with MQTT, all on free loopback ports."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.processes import Process, free_port, is_listening, wait_until

_PREFIX = Path(sys.prefix, "rabbitmq")
_BOOT_S = 300


def install():
    if (_PREFIX / "bin" / "rabbitmq-server").exists():
        return
    if not shutil.which("micromamba"):
        sys.exit(f"RabbitMQ 4 is not in {_PREFIX}; install micromamba, and this will fetch it from conda-forge")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", _PREFIX]
    subprocess.run([*create, "--override-channels", "--channel", "conda-forge", "rabbitmq-server=4"], check=True)


class Cluster:
    """`cleanup` is the ExitStack that ends it."""

    def __init__(self, folder, cleanup, size=3):
        self._folder, self._cleanup = folder, cleanup
        self._names = [f"rabbit{number}@localhost" for number in range(size)]
        self.ports = [free_port() for _ in self._names]
        self._env = {
            "PATH": f"{_PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": free_port(),
        }
        (folder / ".erlang.cookie").touch(0o600)
        (folder / ".erlang.cookie").write_text(secrets.token_hex())
        (folder / "plugins").write_text("[rabbitmq_mqtt].\n")
        # Left to the nodes, it would be started as a daemon, and outlive us.
        epmd = cleanup.enter_context(Process(["epmd"], folder, self._env))
        epmd.wait_for(lambda: is_listening(self._env["ERL_EPMD_PORT"]), "epmd to listen")
        self.nodes = [self._start(name, port) for name, port in zip(self._names, self.ports, strict=True)]
        for node, port in zip(self.nodes, self.ports, strict=True):
            wait_until(lambda node=node, port=port: is_listening(port) or not node.running, "a node", _BOOT_S)
            assert node.running, node.stdout
        wait_until(lambda: self._members() == self._names, "the nodes to form one cluster")

    def urls(self, first):
        """Every node, starting with this one."""
        return [f"mqtt://127.0.0.1:{port}" for port in self.ports[first:] + self.ports[:first]]

    def _start(self, name, port):
        folder = self._folder / name
        folder.mkdir()
        settings = [
            "listeners.tcp = none",
            f"mqtt.listeners.tcp.1 = 127.0.0.1:{port}",
            "distribution.listener.interface = 127.0.0.1",
            "cluster_formation.peer_discovery_backend = classic_config",
            *(f"cluster_formation.classic_config.nodes.{n} = {peer}" for n, peer in enumerate(self._names, 1)),
        ]
        (folder / "rabbitmq.conf").write_text("\n".join([*settings, ""]))
        env = self._env | {
            "RABBITMQ_NODENAME": name,
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self._folder / "plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder / "log",
            "RABBITMQ_ALLOW_INPUT": "true",  # so that the script becomes the node, and does not fork it
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput",
        }
        return self._cleanup.enter_context(Process(["rabbitmq-server"], self._folder, env))

    def _members(self):
        command = [_PREFIX / "lib/rabbitmq/sbin/rabbitmqctl", "-n", self._names[0], "cluster_status"]
        env = self._env | {"RABBITMQ_CTL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"}
        with Process([*command, "--formatter", "json"], self._folder, env) as control:
            assert control.wait() == 0, control.stderr
            return sorted(json.loads(control.stdout)["running_nodes"])
