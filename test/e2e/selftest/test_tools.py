"""Finding the Kubernetes programs, with a mirror on loopback in place of the release site."""

import functools
import hashlib
import http.server
import io
import tarfile
import threading

import pytest

from localfleet import tools


def program(version):
    return f"#!/bin/sh\necho Client Version: {version}\n".encode()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The mirror's files for kubectl. PATH is an empty folder, so there is no conda either."""
    files = {"kubectl": program(tools.RELEASE)}
    files["kubectl.sha256"] = hashlib.sha256(files["kubectl"]).hexdigest().encode()
    folders = (f"/{tools.RELEASE}/bin/", "/helm/")

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.get(self.path.rpartition("/")[2]) if self.path.startswith(folders) else None
            self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"")

    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=functools.partial(server.serve_forever, 0.01), daemon=True).start()
        monkeypatch.setenv("DAVIT_KUBERNETES_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DAVIT_HELM_MIRROR", f"http://127.0.0.1:{server.server_port}/helm")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("PATH", str(tmp_path))
        yield files
        server.shutdown()


find = tools.kubernetes_tool.__wrapped__


def put_on_path(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (tmp_path / name).chmod(0o755)


def test_a_fitting_program_on_path_is_used(site, tmp_path):
    put_on_path(tmp_path, "kubectl", program(f"v{tools.MINOR}.0"))
    assert find("kubectl") == tmp_path / "kubectl"


def test_the_release_is_fetched_once_when_path_and_conda_fail(site, tmp_path):
    put_on_path(tmp_path, "kubectl", program("v1.32.4"))
    put_on_path(tmp_path, "micromamba", b"#!/bin/sh\nexit 1\n")
    fetched = find("kubectl")
    assert fetched == tmp_path / "cache/davit/kubernetes/bin/kubectl" and fetched.read_bytes() == site["kubectl"]
    site.clear()
    assert find("kubectl") == fetched


def test_helm_is_unpacked_from_its_release_when_there_is_no_conda(site):
    for machine in "amd64", "arm64":
        packed, member = io.BytesIO(), tarfile.TarInfo(f"linux-{machine}/helm")
        member.size = len(program("helm"))
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.addfile(member, io.BytesIO(program("helm")))
        name = f"helm-{tools.HELM_RELEASE}-linux-{machine}.tar.gz"
        site[name] = packed.getvalue()
        site[f"{name}.sha256sum"] = f"{hashlib.sha256(site[name]).hexdigest()}  {name}\n".encode()
    assert tools.helm.__wrapped__().read_bytes() == program("helm")


@pytest.mark.parametrize("damage, complaint", [({"kubectl": b"other"}, "checksum"), ({"kubectl.sha256": b""}, "404")])
def test_an_unverified_download_is_not_kept(site, tmp_path, damage, complaint):
    site.update(damage)
    with pytest.raises(tools.ToolError, match=complaint):
        find("kubectl")
    assert not list(tmp_path.rglob("kubectl*"))
