"""An earlier release, built from the project's own history."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from localfleet import ROOT


def _run(*argv: object, stdin: Optional[bytes] = None, trouble: str = "") -> bytes:
    words = [str(word) for word in argv]
    done = subprocess.run(words, input=stdin, capture_output=True)
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace")[-4000:]
        raise RuntimeError(f"{trouble or ' '.join(words) + ' failed'}\n{said}")
    return done.stdout


@dataclass(frozen=True)
class Release:
    commit: str
    manager_roles: tuple[str, ...]  # Files below its deploy/.
    worker_roles: tuple[str, ...]

    @property
    def _folder(self) -> Path:
        return ROOT / "build/releases" / self.commit

    @property
    def binaries(self) -> Path:
        return self._folder / "bin"

    @property
    def deploy(self) -> Path:
        return self._folder / "deploy"

    def build(self) -> None:
        """Keeps only the programs and manifests, which are moved into place whole and never built again."""
        if self._folder.exists():
            return
        archive = _run("git", "-C", ROOT, "archive", self.commit, trouble=(
            f"commit {self.commit} is not in this clone, and the upgrade test builds it. "
            "Clone the project with its history, or run: git fetch --unshallow"))
        draft = self._folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        source = draft / "source"
        source.mkdir(parents=True)
        _run("tar", "-x", "-C", source, stdin=archive)
        # Neither optimised nor with symbols, which compiles fastest.
        _run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", "-DDAVIT_TESTS=OFF",
             "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=")
        _run("cmake", "--build", source / "build", "--target", "davit-manager", "davit-agent")
        (source / "build/bin").rename(draft / "bin")
        (source / "deploy").rename(draft / "deploy")
        shutil.rmtree(source)
        draft.rename(self._folder)


RELEASES = [Release("09ac257", ("manager/rbac.yaml", "manager/extras/outside-cluster.yaml"),
                    ("agent/agent-rbac.yaml", "agent/dispatcher-rbac.yaml"))]
