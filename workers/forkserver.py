"""A small process that loads the job's code once, then forks a worker on each request.

Unlike multiprocessing's own, it never reruns the user's script and leaves no files. This module
imports nothing heavy, so the server can start before the coordinator loads its own libraries.
"""

import contextlib
import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import traceback

_LOADING_SECONDS = 3600  # Loading may be a compilation, on a machine of any speed.
_PR_SET_PDEATHSIG = 1
_MOST_DESCRIPTORS = 8
# The most that glibc would come to by itself. With less, it takes fresh pages for arrays that grow.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
_START = """
import json, sys
sys.path[:], module, *arguments = json.loads(sys.argv[1])
__import__("importlib").import_module(module).serve(*arguments)
"""


class ForkServer:
    """The coordinator's handle. The server calls `preload`, a `module:function`, on `argument`."""

    def __init__(self, preload: str, argument: str) -> None:
        self._preload = [preload, argument]
        self._parents: dict[int, subprocess.Popen[bytes]] = {}  # The server of each worker.
        self._launch()

    def _launch(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._ready = False
        arguments = [list(map(str, sys.path)), __name__, theirs.fileno(), os.getpid()]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, json.dumps(arguments + self._preload)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_KEEP_FREED_MEMORY | os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the coordinator alone.
            )

    def wait_until_ready(self) -> None:
        self.is_ready(_LOADING_SECONDS)

    def is_ready(self, timeout: float = 0) -> bool:
        """Whether the server has finished loading, or has died."""
        if not self._ready:
            poll = select.poll()  # `select` refuses descriptors from 1,024 on.
            poll.register(self._socket, select.POLLIN)
            if poll.poll(1000 * timeout):
                self._receive()
                self._ready = True
        return self._ready

    def _receive(self) -> bytes:
        """The server's next message. Without one, the server has ended when this returns."""
        with contextlib.suppress(ConnectionError):
            if message := self._socket.recv(16):
                return message
        self._process.wait()
        return b""

    def fork(self, worker: int, descriptors: list[int], log_level: int) -> None:
        """Ask for a worker. If none comes, its socket ends, as for any other death."""
        if self._process.poll() is not None:
            self._socket.close()
            self._launch()
        self._parents[worker] = self._process
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._socket, [json.dumps([worker, log_level]).encode()], descriptors)

    def reap(self, worker: int) -> int:
        """End a worker if it still lives, and return its exit code: minus the signal, if one.

        Workers die with their server, and then get its exit code.
        """
        parent = self._parents.pop(worker)
        if parent is self._process:
            self.wait_until_ready()
            with contextlib.suppress(ConnectionError):
                self._socket.send(json.dumps([worker, None]).encode())
            if code := self._receive():
                return int(code)
        return parent.wait()

    def close(self) -> None:
        if self._socket.fileno() < 0:
            return
        seconds = 2 if self.is_ready() else 0
        self._socket.close()
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def die_with(parent: int) -> None:
    """Have Linux kill this process when its parent ends, even in the middle of a compilation."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _end(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def serve(descriptor: int, coordinator: int, preload: str, argument: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    die_with(coordinator)
    gc.disable()
    import psutil  # noqa: F401  Each worker would else load it for itself.

    from .job import resolve
    from .worker import work

    resolve(preload)(argument)
    gc.freeze()  # Collections in the workers then leave these pages shared.
    gc.enable()

    control, server = socket.socket(fileno=descriptor), os.getpid()
    pids: dict[int, int] = {}
    with contextlib.suppress(ConnectionError):
        control.send(b"ready")
        while (received := socket.recv_fds(control, 64, _MOST_DESCRIPTORS))[0]:
            (worker, log_level), descriptors = json.loads(received[0]), received[1]
            if not descriptors:
                control.send(str(_end(pids.pop(worker))).encode())
            elif pid := os.fork():
                pids[worker] = pid
                for passed in descriptors:
                    os.close(passed)
            else:
                try:
                    control.close()
                    die_with(server)
                    signal.signal(signal.SIGTERM, signal.SIG_DFL)
                    work(descriptors, log_level)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
    for pid in pids.values():
        _end(pid)
    os._exit(0)
