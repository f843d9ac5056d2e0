"""Finding the Dask workers that can be used."""

import time
from collections.abc import Callable
from typing import Any

QUIET_SECONDS = 2  # A longer wait is announced.
CONNECT_SECONDS = 5

_SECONDS_FOR_A_FIRST_WORKER = 5  # The cluster may be starting.
_SECONDS_FOR_A_REPLACEMENT = 30  # It may be restarting a worker.


class ClusterError(ValueError):
    """The cluster cannot be used as it is."""


def connect(scheduler: str) -> Any:
    import distributed

    options = {"set_as_default": False, "direct_to_workers": True}
    try:
        return distributed.Client(scheduler, timeout=CONNECT_SECONDS, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None


class Discovery:
    """A Dask worker that restarts may keep its address, so each is known by an *instance* name."""

    def __init__(
        self, client: Any, package: str, version: str, timeout: float, warn: Callable[[str], None]
    ) -> None:
        self.client, self.timeout, self._warn = client, timeout, warn
        self._package, self._version = package, version
        self._instances: dict[str, str] = {}  # By address.
        self._checked: set[str] = set()
        self._lost: set[str] = set()

    def instance_at(self, address: str) -> str:
        return self._instances[address]

    def give_up(self, instance: str) -> None:
        self._lost.add(instance)

    def waiting_for(self, address: str) -> str:
        return (
            f"the Dask worker {address} is busy; waiting up to {self.timeout:g} s for it "
            "(--worker-timeout)"
        )

    def addresses(self) -> list[str]:
        """The addresses of one Dask worker or more, all with our version of the package."""
        addresses = self._await_addresses()
        if new := [a for a in addresses if self._instances[a] not in self._checked]:
            for address, found in self._versions(new).items():
                if found != self._version:
                    has = f"has version {found} of" if found else "cannot import"
                    raise ClusterError(
                        f"the Dask worker {address} {has} {self._package}; "
                        f"install {self._version} there"
                    )
            self._checked.update(self._instances[address] for address in new)
        return addresses

    def _await_addresses(self) -> list[str]:
        started, has_warned = time.monotonic(), False
        longest = float(_SECONDS_FOR_A_FIRST_WORKER)
        if self._lost:
            longest = min(self.timeout, _SECONDS_FOR_A_REPLACEMENT)
        while True:
            # Each Dask worker makes a folder with a new random name when it starts.
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
            self._instances = {a: f"{a} {w['local_directory']}" for a, w in workers.items()}
            if found := sorted(a for a in workers if self._instances[a] not in self._lost):
                return found
            waited = time.monotonic() - started
            if waited > longest and self._lost:
                raise ClusterError(f"no Dask worker is left, and none came within {longest:g} s")
            if waited > longest:
                raise ClusterError("the Dask cluster has no workers; start some with `dask worker`")
            if waited > QUIET_SECONDS and self._lost and not has_warned:
                self._warn(f"no Dask worker is left; waiting up to {longest:g} s for one")
                has_warned = True
            time.sleep(0.1)

    def _versions(self, addresses: list[str]) -> dict[str, str | None]:
        package = self._package

        def probe() -> str | None:  # Nested, so that it reaches a worker without this package.
            import importlib

            try:
                return str(importlib.import_module(package).__version__)
            except ImportError:
                return None

        def ask(workers: list[str], seconds: float) -> dict[str, str | None]:
            return dict(self.client.run(probe, workers=workers, callback_timeout=seconds))

        try:
            return ask(addresses, QUIET_SECONDS)
        except TimeoutError:
            versions: dict[str, str | None] = {}
        for address in addresses:  # One at a time, to name the one that is slow.
            try:
                versions |= ask([address], QUIET_SECONDS)
            except TimeoutError:
                self._warn(self.waiting_for(address))
                try:
                    versions |= ask([address], self.timeout)
                except TimeoutError:
                    raise ClusterError(
                        f"the Dask worker {address} has not answered for {self.timeout:g} s"
                    ) from None
        return versions
