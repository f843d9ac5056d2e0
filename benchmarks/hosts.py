"""Three hosts on one machine, each a network namespace that reaches only the other two.

worker --(link 1)-- coordinator, with the scheduler --(link 2)-- worker
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from typing import NamedTuple


class Host(NamedTuple):
    address: str
    prefix: tuple[str, ...] = ()  # Of a command that runs there.

    def run(self, command: str) -> None:
        subprocess.run([*self.prefix, *command.split()], check=True, capture_output=True)


THIS_HOST = Host("127.0.0.1")


class NoNamespacesError(OSError):
    """Making them takes iproute2, and the rights of root."""


class Link(NamedTuple):
    """A worker's cable. Both of its ends are devices with its `name`."""

    name: str
    coordinator: Host
    worker: Host

    def slow_to(self, megabits: float) -> None:
        """In a second, each way."""
        shape = f"tbf rate {megabits}mbit burst 128kb latency 200ms"
        for host in (self.coordinator, self.worker):
            host.run(f"tc qdisc replace dev {self.name} root {shape}")

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        """Neither end is told: packets just vanish."""
        self.coordinator.run(f"ip link set dev {self.name} nomaster")
        try:
            yield
        finally:
            self.coordinator.run(f"ip link set dev {self.name} master switch")


@contextlib.contextmanager
def _new_host(number: int) -> Iterator[Host]:
    name = f"srmtds-{os.getpid()}-{number}"
    THIS_HOST.run(f"ip netns add {name}")
    try:
        host = Host(f"10.0.0.{number + 1}", ("ip", "netns", "exec", name))
        host.run("ip link set dev lo up")
        yield host
    finally:
        THIS_HOST.run(f"ip netns delete {name}")


def _joined(coordinator: Host, worker: Host, name: str) -> Link:
    coordinator.run(f"ip link add name {name} type veth peer name {name} netns {worker.prefix[-1]}")
    coordinator.run(f"ip link set dev {name} master switch up")
    worker.run(f"ip address add {worker.address}/24 dev {name}")
    worker.run(f"ip link set dev {name} up")
    link = Link(name, coordinator, worker)
    link.slow_to(10_000)
    return link


@contextlib.contextmanager
def three_hosts() -> Iterator[tuple[Host, list[Link]]]:
    """Yields the coordinator's host, and the links to the others."""
    if not (shutil.which("ip") and shutil.which("tc")):
        raise NoNamespacesError("iproute2 is not installed")
    with contextlib.ExitStack() as stack:
        try:
            coordinator, *workers = (stack.enter_context(_new_host(n)) for n in range(3))
            coordinator.run("ip link add name switch up type bridge")
            coordinator.run(f"ip address add {coordinator.address}/24 dev switch")
            links = [_joined(coordinator, x, f"link{n}") for n, x in enumerate(workers, 1)]
        except subprocess.CalledProcessError as error:
            raise NoNamespacesError(error.stderr.decode().strip()) from None
        yield coordinator, links
