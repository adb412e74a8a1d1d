"""`tune` and `walk-forward` on a head and two nodes. `make cluster` runs it.

Each node has network and mount namespaces of its own, so it shares only the installed software. The head has
no processor to give, and no namespace has a route out.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import platformdirs
import pytest

import tapewise as tw
from tapewise.workflows.sweep.ray_cluster import start_head

from support.cli import COMMAND, json_of, tapewise_json

pytestmark = pytest.mark.skipif("TAPEWISE_CLUSTER" not in os.environ, reason="run it with `make cluster`")

HEAD, TRADES = "10.77.0.1", 1_000_000
TAPE_BYTES = 48 * TRADES
SWEEP = "walk-forward", "--tape", "tape", "--folds", "4", "--seeds", "3", "--steps", "100000"
TUNE = "tune", "--tape", "tape", "--trials", "8", "--steps", "100000"
BUILDER = """
import numpy as np
from tapewise.rl_env import ObservationBuilder

class Doubled(ObservationBuilder):
    def build(self):
        return np.tile(super().build(), 2)
"""
# Its copy of the compiled engine only saves time.
NODE = """
read _
mount -t tmpfs none /mnt && cp -r "$CACHE" /mnt/cache
for folder in /tmp /dev/shm "$CACHE"; do mount -t tmpfs none "$folder"; done
cp -r /mnt/cache/. "$CACHE" && cd /tmp
ip link set lo up && ip addr add "$IP/24" dev "$LINK" && ip link set "$LINK" up
exec "$RAY" start --block --address "$HEAD" --node-ip-address "$IP" --num-cpus 1 \
    --object-store-memory 500000000
"""


def ip(*words):
    return subprocess.run(["ip", *map(str, words)], check=True, capture_output=True, text=True).stdout


class Node:
    def __init__(self, number, head):
        self.link, inner = f"node{number}", f"inner{number}"
        names = {"IP": f"10.77.0.{number + 1}", "LINK": inner, "HEAD": head}
        names |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        names |= {
            "CACHE": platformdirs.user_cache_dir("tapewise"),
            "RAY": Path(sys.executable).with_name("ray"),
        }
        command = "unshare", "--net", "--mount", "sh", "-ec", NODE
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "start_new_session": True}
        self.process = subprocess.Popen(command, env=os.environ | names, **options)
        while os.readlink(f"/proc/{self.process.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
            time.sleep(0.01)
        self._namespace = os.readlink(f"/proc/{self.process.pid}/ns/net")
        ip("link", "add", self.link, "type", "veth", "peer", "name", inner, "netns", self.process.pid)
        ip("link", "set", self.link, "master", "switch", "up")
        self.process.stdin.write(b"\n")
        self.process.stdin.close()

    def bytes_received(self):
        lines = Path("/proc/self/net/dev").read_text().splitlines()
        return next(int(line.split()[9]) for line in lines if line.split()[0] == f"{self.link}:")

    def processes(self):
        """By id, the command of each that it has started."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(folder / "ns/net") == self._namespace:
                    found[int(folder.name)] = (folder / "cmdline").read_text()
        return found

    def is_working(self):
        return any(command.startswith(("ray::do", "ray::_score")) for command in self.processes().values())

    def kill(self):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    tw.synthesize(trades=TRADES, seed=1, signal=0.3).save(folder / "tape")
    tw.synthesize(trades=5_000, seed=1, signal=1.0).save(folder / "short")
    (folder / "mine.py").write_text(BUILDER)
    assert [line.split()[1] for line in ip("-o", "link").splitlines()] == ["lo:"], "not in a namespace"
    for words in ("link set lo up", "link add switch type bridge", f"addr add {HEAD}/24 dev switch"):
        ip(*words.split())
    ip("link", "set", "dev", "switch", "up")
    return folder


@pytest.fixture(scope="module")
def local(folder):
    return {words: tapewise_json(*words, "--out", f"local-{words[0]}", cwd=folder) for words in (SWEEP, TUNE)}


@pytest.fixture
def cluster(local, monkeypatch):
    with ExitStack() as started:
        address, nodes = start_head(started, node_ip_address=HEAD, num_cpus=0), []
        for number in (1, 2):
            nodes.append(Node(number, address))
            started.callback(subprocess.run, ["ip", "link", "delete", nodes[-1].link], capture_output=True)
            started.callback(nodes[-1].kill)
        deadline = time.monotonic() + 120
        while not all("raylet" in "".join(node.processes().values()) for node in nodes):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield address, nodes


def bundles_in(path):
    return [each.read_bytes() for each in (sorted(path.glob("*.bundle")) if path.is_dir() else [path])]


def assert_as_local(result, words, out, local, folder):
    assert result | {"bundle": ""} == local[words] | {"bundle": ""}
    assert bundles_in(folder / out) == bundles_in(folder / f"local-{words[0]}") != []


@pytest.mark.parametrize("words", [SWEEP, TUNE])
def test_data_reaches_each_node_once_and_the_result_is_the_local_one(words, cluster, local, folder):
    (address, nodes), out = cluster, f"whole-{words[0]}"
    result = tapewise_json(*words, "--out", out, "--ray", address, cwd=folder)
    assert_as_local(result, words, out, local, folder)
    for node in nodes:
        assert not Path(f"/proc/{node.process.pid}/root{folder}").exists()
        assert TAPE_BYTES < node.bytes_received() < 1.2 * TAPE_BYTES


@pytest.mark.parametrize("words", [SWEEP, TUNE])
def test_a_node_that_is_killed_at_work_loses_only_time(words, cluster, local, folder):
    (address, nodes), out = cluster, f"killed-{words[0]}"
    command = [*COMMAND, *words, "--out", out, "--ray", address, "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        while not nodes[0].is_working():
            assert process.poll() is None
            time.sleep(0.05)
        nodes[0].kill()
        printed, _ = process.communicate(timeout=600)
    result = json_of(subprocess.CompletedProcess(command, process.returncode, printed))
    assert_as_local(result, words, out, local, folder)


def test_a_builders_file_goes_to_the_nodes(cluster, folder):
    words = "walk-forward", "--tape", "short", "--folds", "2", "--seeds", "1", "--steps", "1"
    words += "--set", "n_envs=8", "--builder", "mine.py:Doubled"
    assert tapewise_json(*words, "--ray", cluster[0], cwd=folder) == tapewise_json(*words, cwd=folder)
