"""Background processes, recorded on disk so that a later program can stop or restart them."""

import contextlib
import json
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Mapping, Optional, Sequence

from . import ROOT

PYTHON_ENV = {"PYTHONPATH": str(ROOT / "hack")}
_port_claims = contextlib.ExitStack()


def free_port() -> int:
    """A port that nothing takes while its server is down. It is below the range of outgoing connections, and an
    abstract socket claims it against other fleets for as long as this program runs."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with socket.socket() as probe, socket.socket(socket.AF_UNIX) as claim, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            claim.bind(f"\0davit-port-{port}")
            _port_claims.enter_context(claim.dup())
            return port


def _identity(pid: int) -> Optional[str]:
    """The start time of a live process, which tells it from a later one with the same id."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else fields[18]


class Process:
    """One named process. Its output is appended to NAME.log, across restarts."""

    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self._record = directory / f"{name}.process"
        self._child: Optional[subprocess.Popen[bytes]] = None

    def start(self, argv: Sequence[object], env: Optional[Mapping[str, str]] = None) -> None:
        assert not self.running, f"{self.name} is already running"
        words = [str(word) for word in argv]
        with open(self.log, "ab") as log:
            self._child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                           env={**os.environ, **(env or {})}, start_new_session=True)
        pid = self._child.pid
        draft = self._record.with_suffix(".draft")
        draft.write_text(json.dumps({"argv": words, "env": env, "pid": pid, "identity": _identity(pid)}))
        draft.replace(self._record)

    def start_again(self) -> None:
        record = json.loads(self._record.read_text())
        self.start(record["argv"], record["env"])

    @property
    def pid(self) -> Optional[int]:
        """None unless it is running."""
        try:
            record = json.loads(self._record.read_text())
        except FileNotFoundError:
            return None
        return int(record["pid"]) if record["identity"] and _identity(record["pid"]) == record["identity"] else None

    @property
    def running(self) -> bool:
        return self.pid is not None

    @property
    def exit_code(self) -> Optional[int]:
        """Known only to the program that started it; negative for a signal."""
        return self._child.poll() if self._child else None

    def send(self, number: signal.Signals) -> None:
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self, number: signal.Signals = signal.SIGKILL, timeout: float = 20) -> None:
        """Signal it and wait; kill it if that takes too long."""
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid)) as handle:
                # Sent second, it could cancel the stop that LeakSanitizer waits for as the process exits.
                self.send(signal.SIGCONT)
                self.send(number)
                if not select.select([handle], [], [], timeout)[0]:
                    self.send(signal.SIGKILL)
                    select.select([handle], [], [])
        if self._child and not self.running:
            self._child.wait()

    def tail(self, lines: int = 20) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])


class Workspace:
    """A directory and the processes recorded in it. Unless kept, both go when this program ends, however it ends."""

    def __init__(self, directory: Path, owned: bool = True) -> None:
        self.directory = directory
        self._processes: dict[str, Process] = {}
        self._guard: Optional[subprocess.Popen[bytes]] = None
        if owned:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._guard = subprocess.Popen([sys.executable, "-m", __name__, directory], stdin=subprocess.PIPE,
                                           stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                                           env={**os.environ, **PYTHON_ENV}, start_new_session=True)

    def process(self, name: str) -> Process:
        return self._processes.setdefault(name, Process(self.directory, name))

    def keep(self) -> None:
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
            self._guard = None

    def remove(self) -> None:
        for process in self._processes.values():
            process.stop()
        for record in self.directory.rglob("*.process"):
            Process(record.parent, record.stem).stop()
        shutil.rmtree(self.directory, ignore_errors=True)
        self.keep()


if __name__ == "__main__":
    sys.stdin.read()  # Returns when the owner has gone.
    Workspace(Path(sys.argv[1]), owned=False).remove()
