"""Reads the commands of docs/tasks and runs them. "Testing the guides" in docs/development.md has the rules."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, eventually

INDEX = ROOT / "docs/tasks/README.md"
CONSOLE_BLOCK = re.compile(r"^```console\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A command goes on after a backslash, and to the end of a here-document. What follows is its output.
STEP = re.compile(r"\$ ((?:.*\\\n)*(?:.*<<'END'\n(?:.*\n)*?END|.*))\n((?:(?!\$ ).*\n)*)")
READ_ONLY = re.compile(r"kubectl (--\S+ \S+ )*(get|events|auth can-i|"
                       r"davit (jobs|status|why|logs|pods|queues|clusters|doctor))\b")
FAILURE = re.compile(r"^(error|Error|FAIL)\b", re.MULTILINE)
VARYING = (
    (re.compile(r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"), "UID"),
    (re.compile(r"-([0-9a-f]{5}|[bcdfghjklmnpqrstvwxz2456789]{5})\b"), "-SUFFIX"),  # Of a Workload, or of a Pod.
    (re.compile(r"(?<!\S)(\d+[hms])+(?!\S)"), "AGE"),
)


def stable_lines(text):
    for pattern, name in VARYING:
        text = pattern.sub(name, text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def matches(shown, printed):
    """In `shown`, a line of "..." stands for any lines, and "..." within a line for any text."""
    pattern = "".join(r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
                      for line in stable_lines(shown))
    return re.fullmatch(pattern, "".join(line + "\n" for line in stable_lines(printed))) is not None


@dataclass(frozen=True)
class Step:
    place: str
    command: str
    shown: str

    @property
    def read_only(self):
        return READ_ONLY.match(self.command) is not None

    def run_once(self, environment):
        done = subprocess.run(["bash", "-euo", "pipefail", "-c", self.command], cwd=ROOT, env=environment, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=90)
        as_shown = matches(self.shown, done.stdout) and bool(done.returncode) == bool(FAILURE.search(self.shown))
        assert as_shown, (f"{self.place}: $ {self.command}\nThe guide shows:\n{self.shown}"
                          f"It exited with {done.returncode} and printed:\n{done.stdout}")
        return True

    def run(self, environment):
        """A command that only reads is repeated until the fleet has caught up, as a reader would repeat it."""
        if self.read_only:
            eventually(lambda: self.run_once(environment), "the output that the guide shows", timeout=45)
        else:
            self.run_once(environment)


def steps(page: Path):
    text = page.read_text()
    found = []
    for block in CONSOLE_BLOCK.finditer(text):
        assert block[1].startswith("$ "), f"{page}: a console block must start with a command"
        for step in STEP.finditer(block[1]):
            line = text.count("\n", 0, block.start(1) + step.start()) + 1
            found.append(Step(f"{page}:{line}", step[1], step[2]))
    return found


def pages():
    """The index, which prepares the fleet, and then the guides in the order in which it lists them."""
    names = re.findall(r"\]\(([\w-]+\.md)\)", INDEX.read_text())
    return [INDEX, *(INDEX.parent / name for name in dict.fromkeys(names))]
