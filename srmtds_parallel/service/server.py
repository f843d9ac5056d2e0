"""The life of the service: claim the folder and the port, recover, serve, and save."""

import contextlib
import importlib.util
import os
import socket
import sys
from threading import Thread
from typing import TYPE_CHECKING, Any

from ..coordinator.stopping import Stop
from ..errors import InputError, RunError, explain
from ..notices import Listener, Notices
from ..settings import DECLARATIONS, Settings
from ..support import listing, plural, quoted
from ..support.values import format_duration
from .recent_warnings import RecentWarnings
from .refusal import Refusal
from .settings import SERVICE_DECLARATIONS, ServiceSettings
from .web.guards import TOKEN_VARIABLE, check_address

if TYPE_CHECKING:
    from .web.routes import Routes

_EXTRA = ("fastapi", "uvicorn", "httptools", "prometheus_client")
_OF_A_REPLICA = ("state", "host", "port", "follow", "max_pending")


def serve(given: dict[str, Any], stop: Stop, listener: Listener) -> None:
    """Serve until a signal. `given` has the service's settings and the model's."""
    if sys.platform == "win32":
        raise InputError("serve does not run on Windows. Use WSL or a Linux container")
    limits, token = ServiceSettings.of(given), os.environ.get(TOKEN_VARIABLE, "").strip()
    of_model = Settings.of({k: x for k, x in given.items() if k not in SERVICE_DECLARATIONS})
    check_address(limits.host, token)
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise InputError("serve needs FastAPI and uvicorn: install this package's `serve` extra")
    notices = RecentWarnings(listener)
    if not limits.follow:
        _lead(of_model.explicit_values(), limits, token, stop, notices)
    elif others := [name for name in given if name not in _OF_A_REPLICA]:
        flags = listing([(SERVICE_DECLARATIONS | DECLARATIONS)[name].flag for name in others])
        raise InputError(f"a replica has its leader's model and settings, so leave out {flags}")
    else:
        _follow(limits.follow, limits, token, stop, notices)


def _lead(
    given: dict[str, Any], limits: ServiceSettings, token: str, stop: Stop, notices: Notices
) -> None:
    from .core import Service  # Only now: it loads LLVM and Arrow.
    from .storage.folder import Folder
    from .web.leading import Leading

    with contextlib.closing(Folder(limits.state)) as folder:
        with _bound(limits.host, limits.port) as listening:
            try:
                service = Service(folder, given, limits, notices)
            except Refusal as error:
                raise RunError(str(error)) from None
            learning = service.learning
            news = [f"with {learning.quality['rows_learned']:,} rows learned"]
            if (default := service.settings.label_default) is not None:
                wait = format_duration(service.store.ttl)
                news.append(
                    f"a row that has had no label for {wait} is learned as {quoted(default)}"
                )
            try:
                _run(Leading(service, notices), listening, token, stop, notices, news)
            except BaseException:
                learning.close()
                raise
        service.take_inbox()
        learning.stop()
        if failure := learning.failure or learning.save_failure:
            raise RunError(f"{failure}. The log in {limits.state} has all that was accepted")
        notices.inform(
            f"stopped, with {learning.quality['rows_learned']:,} rows saved in {limits.state}"
        )


def _follow(url: str, limits: ServiceSettings, token: str, stop: Stop, notices: Notices) -> None:
    from .following.leader import Leader
    from .following.replica import Replica
    from .following.routes import Following
    from .storage.folder import Paths, locked

    leader = Leader(url, token)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, locked(limits.state))
        if os.path.exists(Paths(limits.state).store):
            raise InputError(
                f"{limits.state} is the folder of a service that learns. Name another --state"
            )
        listening = stack.enter_context(_bound(limits.host, limits.port))
        replica = Replica(leader, limits, notices)
        replica.updater.begin()
        (routes := Following(replica, leader.url, notices)).begin()
        _run(routes, listening, token, stop, notices, [f"as a replica of {leader.url}"])
        replica.updater.save()
        replica.outbox.sync()
        if n_rows := replica.outbox.n_rows:
            notices.warn(
                f"{limits.state} keeps {plural(n_rows, 'row')} for the leader. "
                "Start this replica again to pass them on"
            )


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
    routes: "Routes",
    listening: socket.socket,
    token: str,
    stop: Stop,
    notices: Notices,
    news: list[str],
) -> None:
    """The first of the `news` goes on from "serving ADDRESS"."""
    import uvicorn

    from .web.app import new_app
    from .web.connections import Connection

    host, port, *_ = listening.getsockname()
    config = uvicorn.Config(
        new_app(routes, token),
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
    stop.has_work_to_keep = True
    try:
        listening.listen(config.backlog)
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    # On another thread than the main one, uvicorn leaves signals to us.
    thread = Thread(target=server.run, args=[[listening]], name="srmtds-http", daemon=True)
    thread.start()
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    for line in (f"serving {address} {news[0]}", *news[1:]):
        notices.inform(line)
    while not stop.signal and thread.is_alive():
        routes.keep_house(lambda: bool(stop.signal))
    server.should_exit = True
    thread.join()
    if not stop.signal:
        raise RunError("the HTTP server has stopped")
