"""Finds the Kubernetes programs: on PATH, in the cache, from conda-forge, or as official release binaries."""

import contextlib
import fcntl
import functools
import hashlib
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path
from typing import Iterator

MINOR = "1.34"
RELEASE = f"v{MINOR}.3"
RELEASE_SITE = "https://dl.k8s.io/release"
HELM_RELEASE = "v4.2.0"
HELM_SITE = "https://get.helm.sh"


class ToolError(Exception):
    pass


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "davit"


@functools.cache
def kubernetes_tool(name: str) -> Path:
    """The path of kubectl, kube-apiserver or one of their kin, installed first if need be."""
    on_path = shutil.which(name)
    if on_path and _version_fits(Path(on_path)):
        return Path(on_path)
    prefix = cache_directory() / "kubernetes"
    program = prefix / "bin" / name
    with _installing():
        if not _version_fits(program):
            _conda_install(prefix, *(f"kubernetes-{part}={MINOR}" for part in ("server", "client", "node")))
        if not _version_fits(program):
            _download(program)
    return program


@functools.cache
def helm() -> Path:
    """The path of Helm, installed first if need be."""
    if on_path := shutil.which("helm"):
        return Path(on_path)
    prefix = cache_directory() / "helm"
    program = prefix / "bin/helm"
    with _installing():
        if not program.exists():
            _conda_install(prefix, "kubernetes-helm")
        if not program.exists():
            _download_helm(program)
    return program


@contextlib.contextmanager
def _installing() -> Iterator[None]:
    """Test runs that start together share the cache."""
    cache_directory().mkdir(parents=True, exist_ok=True)
    with open(cache_directory() / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _version_fits(program: Path) -> bool:
    arguments = ["version", "--client"] if program.name == "kubectl" else ["--version"]
    try:
        output = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace").stdout
    except OSError:
        return False
    found = re.search(r"v(\d+\.\d+)\.", output)
    return found is not None and found[1] == MINOR


def _conda_install(prefix: Path, *packages: str) -> None:
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if not conda:
        return
    print(f"Installing {' '.join(packages)} in {prefix}", file=sys.stderr)
    verb = "install" if (prefix / "conda-meta").is_dir() else "create"
    done = subprocess.run([conda, verb, "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge",
                           *packages], capture_output=True, text=True)
    if done.returncode:
        print(f"{conda} failed: {done.stderr.strip()}", file=sys.stderr)


def _machine() -> str:
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def _download(program: Path) -> None:
    site = os.environ.get("DAVIT_KUBERNETES_MIRROR", RELEASE_SITE).rstrip("/")
    _store(program, _fetch(f"{site}/{RELEASE}/bin/linux/{_machine()}/{program.name}", ".sha256",
                           f"Put {program.name} {MINOR} on PATH, install micromamba, or set DAVIT_KUBERNETES_MIRROR"))


def _download_helm(program: Path) -> None:
    site = os.environ.get("DAVIT_HELM_MIRROR", HELM_SITE).rstrip("/")
    archive = _fetch(f"{site}/helm-{HELM_RELEASE}-linux-{_machine()}.tar.gz", ".sha256sum",
                     "Put helm on PATH, install micromamba, or set DAVIT_HELM_MIRROR")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        member = files.extractfile(f"linux-{_machine()}/helm")
        assert member
        _store(program, member.read())


def _fetch(url: str, checksum_suffix: str, advice: str) -> bytes:
    print(f"Downloading {url}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url + checksum_suffix, timeout=60) as reply:
            published = reply.read(64).decode(errors="replace")
        with urllib.request.urlopen(url, timeout=60) as reply:
            content: bytes = reply.read()
    except OSError as error:
        raise ToolError(f"cannot download {url}: {error}. {advice}") from error
    if hashlib.sha256(content).hexdigest() != published:
        raise ToolError(f"{url} does not match its published checksum. Try again. {advice}")
    return content


def _store(program: Path, content: bytes) -> None:
    program.parent.mkdir(parents=True, exist_ok=True)
    partial = program.with_suffix(".partial")
    partial.write_bytes(content)
    partial.chmod(0o755)
    partial.replace(program)
