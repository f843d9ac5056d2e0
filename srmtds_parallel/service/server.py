"""The life of the service: claim the folder and the port, recover, serve, and save."""

import contextlib
import gc
import importlib.util
import os
import socket
import sys
import time
from threading import Thread
from typing import TYPE_CHECKING, Any

from ..coordinator.stopping import Stop
from ..errors import InputError, RunError, explain
from ..notices import Listener, Notices
from ..settings import Settings
from ..support import quoted
from ..support.values import format_duration
from .recent_warnings import RecentWarnings
from .refusal import Refusal
from .settings import SERVICE_DECLARATIONS, ServiceSettings
from .web.guards import TOKEN_VARIABLE, check_address

if TYPE_CHECKING:
    from .core import Service

_EXTRA = ("fastapi", "uvicorn", "httptools", "prometheus_client")
# The longest that a request waits for another thread to let go of Python. The default is 5 ms.
_SWITCH_SECONDS = 0.0001
_SYNC_SECONDS, _NAP_SECONDS = 1.0, 0.05


def serve(given: dict[str, Any], stop: Stop, listener: Listener) -> None:
    """Serve until a signal. `given` has the service's settings and the model's."""
    if sys.platform == "win32":
        raise InputError("serve does not run on Windows. Use WSL or a Linux container")
    limits, token = ServiceSettings.of(given), os.environ.get(TOKEN_VARIABLE, "").strip()
    of_model = Settings.of({k: x for k, x in given.items() if k not in SERVICE_DECLARATIONS})
    check_address(limits.host, token)
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise InputError("serve needs FastAPI and uvicorn: install this package's `serve` extra")
    from .core import Service  # Only now: it loads LLVM and Arrow.
    from .storage.folder import Folder

    notices = RecentWarnings(listener)
    with contextlib.closing(Folder(limits.state)) as folder:
        start = folder.start(of_model.explicit_values(), notices)
        with _bound(limits.host, limits.port) as listening:
            try:
                service = Service(folder, start, limits, notices)
            except Refusal as error:
                raise RunError(str(error)) from None
            _run(service, listening, token, stop, notices)
        service.learning.stop()
        if failure := service.learning.failure or service.learning.save_failure:
            raise RunError(f"{failure}. The log in {limits.state} has all that was accepted")
        notices.inform(f"stopped, with {service.quality.n_learned:,} rows saved in {limits.state}")


def _bound(host: str, port: int) -> socket.socket:
    """A socket that does not listen yet, so clients are turned away until the model is ready."""
    with contextlib.ExitStack() as stack:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(found)  # IPv4, if the name has both.
            listening = stack.enter_context(socket.socket(family, kind, protocol))
            listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listening.bind(address)
        except (OSError, UnicodeError) as error:
            raise _cannot_listen(host, port, error) from None
        stack.pop_all()
    return listening


def _cannot_listen(host: str, port: int, error: Exception) -> InputError:
    cause = explain(error) if isinstance(error, OSError) else "that is not an address"
    return InputError(f"cannot listen on {host}, port {port}: {cause}. See --host and --port")


def _run(
    service: "Service", listening: socket.socket, token: str, stop: Stop, notices: Notices
) -> None:
    import uvicorn

    from .web.app import new_app
    from .web.connections import Connection
    from .web.status import Status

    status, (host, port, *_) = Status(service, notices), listening.getsockname()
    config = uvicorn.Config(
        new_app(service, status, token),
        http=Connection,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    config.load()
    server = uvicorn.Server(config)
    gc.collect()
    gc.freeze()  # A collection among the libraries' objects would hold up answers.
    sys.setswitchinterval(_SWITCH_SECONDS)
    status.sample()
    stop.has_work_to_keep = True
    try:
        listening.listen(config.backlog)
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    # On another thread than the main one, uvicorn leaves signals to us.
    thread = Thread(target=server.run, args=[[listening]], name="srmtds-http", daemon=True)
    thread.start()
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    notices.inform(f"serving {address} with {service.quality.n_learned:,} rows learned")
    if (default := service.settings.label_default) is not None:
        wait = format_duration(service.store.ttl)
        notices.inform(f"a row that has had no label for {wait} is learned as {quoted(default)}")
    while not stop.signal and thread.is_alive():
        _keep_house(service, time.monotonic() + _SYNC_SECONDS, stop)
        status.sample()
    server.should_exit = True
    thread.join()
    if not stop.signal:
        raise RunError("the HTTP server has stopped")


def _keep_house(service: "Service", until: float, stop: Stop) -> None:
    """Failures to write show in the status, and the next round tries again."""
    with contextlib.suppress(Refusal):
        service.store.sync()
    with contextlib.suppress(Refusal):
        service.store.index()
    with contextlib.suppress(Refusal):
        until = max(until, time.monotonic() + _SYNC_SECONDS / 2)
        while time.monotonic() < until and service.expire():
            pass
    with contextlib.suppress(Refusal):
        service.store.wipe()
    service.expire_first_rows()
    while time.monotonic() < until and not stop.signal:
        if not (service.catch_up() and service.labelling.is_far_behind):
            time.sleep(_NAP_SECONDS)
