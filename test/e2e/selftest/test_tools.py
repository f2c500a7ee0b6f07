"""Finding the Kubernetes programs, with a mirror on loopback in place of the release site."""

import functools
import hashlib
import http.server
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

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.get(self.path.rpartition("/")[2]) if self.path.startswith(f"/{tools.RELEASE}/bin/") else None
            self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"")

    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=functools.partial(server.serve_forever, 0.01), daemon=True).start()
        monkeypatch.setenv("DAVIT_KUBERNETES_MIRROR", f"http://127.0.0.1:{server.server_port}")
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


@pytest.mark.parametrize("damage, complaint", [({"kubectl": b"other"}, "checksum"), ({"kubectl.sha256": b""}, "404")])
def test_an_unverified_download_is_not_kept(site, tmp_path, damage, complaint):
    site.update(damage)
    with pytest.raises(tools.ToolError, match=complaint):
        find("kubectl")
    assert not list(tmp_path.rglob("kubectl*"))
