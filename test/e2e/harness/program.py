"""A Davit process under test. Any end but a requested, clean one is a fault."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path
from typing import Optional, Sequence

from localfleet import ROOT
from localfleet.processes import Process, free_port
from localfleet.waiting import eventually

BIN = Path(os.environ.get("DAVIT_BIN", ROOT / "build/asan/bin")).resolve()
SANITIZER_ENV = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=1", "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1"}
SANITIZER_REPORT = re.compile(r"^(==\d+==\s*ERROR: \w+Sanitizer|\S+: runtime error: )", re.MULTILINE)
CREDENTIAL = re.compile(r"eyJ[\w-]+\.eyJ|PRIVATE KEY-----|LS0tLS1CRUdJTi")  # A token, or PEM, plain or in base64.


class Program(Process):
    def __init__(self, directory: Path, name: str) -> None:
        super().__init__(directory, name)
        self.log.touch()
        self.port = free_port()
        self.customised = False
        self.binaries = BIN
        self._wanted = False
        self._faults: list[str] = []
        self._scanned = self._shown = 0

    def launch(self, program: str, flags: Sequence[object], env: Optional[dict[str, str]] = None) -> None:
        self._note_death()
        self.start([self.binaries / program, *flags], {**SANITIZER_ENV, **(env or {})})
        self._wanted = True

    def terminate(self) -> None:
        """SIGTERM, which must lead to exit code 0."""
        self._note_death()
        if self._wanted:
            self._wanted = False
            eventually(self._past_start_up, f"{self.name} to handle SIGTERM")
            self.stop(signal.SIGTERM)
            if self.exit_code != 0:
                self._faults.append(f"{self.name} ended with {self.exit_code} after SIGTERM")

    def _past_start_up(self) -> bool:
        """No program can stop cleanly before it has run far enough to ask for the signal."""
        try:
            status = Path(f"/proc/{self.pid}/status").read_text()
        except OSError:
            return True
        return not self.running or bool(int(status.split("SigCgt:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1)

    def resident(self) -> int:
        """Its memory, in bytes."""
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize()

    def kill(self) -> None:
        self._note_death()
        self._wanted = False
        self.stop()

    def freeze(self) -> None:
        self.send(signal.SIGSTOP)

    def thaw(self) -> None:
        self.send(signal.SIGCONT)

    def expect_exit(self) -> None:
        """It may end by itself, with any code."""
        self._wanted = False

    def _note_death(self) -> None:
        if self._wanted and not self.running:
            self._wanted = False
            self.stop()
            self._faults.append(f"{self.name} ended by itself with {self.exit_code}:\n{self.tail()}")

    def _read_from(self, offset: int) -> bytes:
        with open(self.log, "rb") as log:
            log.seek(offset)
            return log.read()

    def output(self) -> str:
        """What it has logged during this test."""
        return self._read_from(self._shown).decode(errors="replace")

    def begin_test(self) -> None:
        self._shown = self.log.stat().st_size

    def take_faults(self) -> list[str]:
        self._note_death()
        fresh = self._read_from(self._scanned)
        self._scanned += len(fresh)
        text = fresh.decode(errors="replace")
        if report := SANITIZER_REPORT.search(text):
            self._faults.append(f"{self.name} has a sanitizer report:\n{text[report.start():][:8000]}")
        if leak := CREDENTIAL.search(text):
            self._faults.append(f"{self.name} logged a credential, after: {text[:leak.start()][-200:]}")
        faults, self._faults = self._faults, []
        return faults


def run_program(name: str, *args: object, env: Optional[dict[str, str]] = None, stdin: str = "",
                timeout: float = 60) -> "subprocess.CompletedProcess[str]":
    """Run one of Davit's programs to its end, with only `env` for an environment. Any exit code is returned."""
    done = subprocess.run([BIN / name, *map(str, args)], input=stdin, capture_output=True, text=True,
                          env={**SANITIZER_ENV, **(env or {})}, timeout=timeout)
    assert done.returncode >= 0 and not SANITIZER_REPORT.search(done.stderr), done.stderr
    return done
