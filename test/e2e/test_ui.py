"""kubectl davit ui: its guards, and the page in headless Chromium.

With DAVIT_SCREENSHOTS=FOLDER the browser tests leave pictures there; docs/ui.png is fleet.png.
"""

import concurrent.futures
import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
from urllib.parse import urlsplit

import pytest

from harness import BIN, FOREVER, GPU, Script, eventually, kinds, pod_template
from harness.program import SANITIZER_ENV
from harness.views import spread_hyperjob, viewer, wait_read_api, wait_state

MARKUP = '<img src=x onerror="document.title=\'run\'"><script>document.title="run"</script><b>bold</b>'


@contextlib.contextmanager
def serving(world, *flags, user=None):
    """Yields the page's URL."""
    wait_read_api(world)
    argv = [BIN / "kubectl-davit", "ui", *flags, f"--kubeconfig={(user or world.manager).kubeconfig}"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=SANITIZER_ENV) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver", reason="hack/test --all installs the browser")
    options = webdriver.ChromeOptions()
    # No name resolves, so the browser reaches nothing but the page.
    for flag in ("--headless=new", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1280,940",
                 "--disable-background-networking", "--no-proxy-server", f"--user-data-dir={tmp_path}",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(service=webdriver.chrome.service.Service(shutil.which("chromedriver")), options=options)
    yield driver
    driver.quit()


def texts(browser, selector):
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(node => node.innerText)",
                                  selector)


def click(browser, selector, text=""):
    browser.execute_script("[...document.querySelectorAll(arguments[0])]"
                           ".find(node => node.innerText.startsWith(arguments[1])).click()", selector, text)


def screenshot(browser, name):
    if folder := os.environ.get("DAVIT_SCREENSHOTS"):
        browser.save_screenshot(f"{folder}/{name}.png")


def test_the_page_is_only_for_its_own_origin_and_shows_only_what_the_user_may_read(world):
    queue = world.queue([world.bare])
    with serving(world, "-n", world.ns, user=viewer(world)) as url:
        address = urlsplit(url)

        def get(path, method="GET", **headers):
            with contextlib.closing(http.client.HTTPConnection(address.netloc)) as connection:
                connection.request(method, path, headers={key.replace("_", "-"): text for key, text in headers.items()})
                response = connection.getresponse()
                return response.status, response.read().decode(), response.headers

        root, queues = address.path, f"{address.path}api/queues"
        status, page, headers = get(root)
        assert address.hostname == "127.0.0.1" and status == 200 and "<title>Davit</title>" in page
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert [item["metadata"]["name"] for item in json.loads(get(queues)[1])["items"]] == [queue]
        assert get(queues, Host=f"localhost:{address.port}", Sec_Fetch_Site="same-origin")[0] == 200
        assert get(f"{root}api/workers")[0] == 403
        for headers in ({"Host": f"rebound.invalid:{address.port}"}, {"Host": "127.0.0.1.invalid"},
                        {"Origin": "http://other.invalid"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"},
                        {"Sec_Fetch_Site": "cross-site"}, {"Sec_Fetch_Site": "same-site"}):
            assert get(queues, **headers)[0] == 403, headers
        for path in ("/", "/api/queues", f"/{'0' * 32}/api/queues"):
            assert get(path)[0] == 403, path
        for path in ("api/secrets", "api/job?name=../../secrets", "../../deploy/agent/namespace.yaml"):
            assert get(root + path)[0] in (400, 403, 404), path
        assert get(queues, "DELETE")[0] == 405


@pytest.mark.slow
def test_the_page_follows_the_fleet_and_shows_markup_as_text(world, browser):
    queue = world.queue(world.workers, quota={"cpu": 160, "memory": "1Ti", GPU: 40}, name="research")
    hyperjob = spread_hyperjob(world, "llm", queue, Script(seconds=FOREVER), pods=2, gpu=6)
    wait_state(world, hyperjob, "Running")
    wait_state(world, world.job(name="finetune", cpu=24, gpu=2, pod={"requests": {"memory": "96Gi"}}), "Running")
    wait_state(world, world.job(name="evaluate", cpu=8, gpu=1, script=Script(waiting="ImagePullBackOff")), "Starting")
    world.wait_pending(world.job(name="sweep", cpu=4, gpu=8, pods=2), GPU)

    with serving(world, "-A") as url:
        browser.get(url)
        eventually(lambda: texts(browser, "#jobs td:nth-child(4)") == ["Running", "Running", "Starting", "Pending #1"])
        eventually(lambda: "ImagePullBackOff" in texts(browser, "#jobs tr")[2])
        assert "GPU\n15 / 16" in texts(browser, "#workers .card")[0]
        assert "GPU\n27 / 40" in texts(browser, "#queues .card")[0]
        click(browser, "#jobs a", "hyperjob/llm")
        eventually(lambda: texts(browser, "#detail strong") == ["worker1", "llm-worker1-0", "worker2", "llm-worker2-0"])
        screenshot(browser, "fleet")
        click(browser, "#jobs a", "job/sweep")
        eventually(lambda: any(GPU in text for text in texts(browser, "#detail .problem")))
        screenshot(browser, "why")

        job = world.job(name="markup", annotations={"davit.dev/clusters": world.bare.name})
        copy = world.wait_copy(job)
        failed = world.report(copy, "Running")["status"]
        conditions = [{"type": kind, "status": "True", "reason": "Broken", "message": MARKUP}
                      for kind in ("FailureTarget", "Failed")]
        world.bare.set_status(copy.obj, {"startTime": failed["startTime"], "failed": 1, "conditions": conditions})
        eventually(lambda: any(MARKUP in text for text in texts(browser, "#jobs td")))
        click(browser, "#jobs a", "job/markup")
        eventually(lambda: any(MARKUP in text for text in texts(browser, "#detail p")))
        screenshot(browser, "markup")
        assert browser.title == "Davit" and texts(browser, "main img, main script, main b") == []
        assert browser.get_log("browser") == []
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith(url) for name in fetched)
    eventually(lambda: texts(browser, "#freshness")[0].startswith("Out of date"))


@pytest.mark.slow
def test_the_page_copes_with_5000_jobs(world, browser):
    """They are bare Workloads, which the test's API server stores much faster than Jobs with their Events."""
    queue = world.queue([], quota={"cpu": 1})
    spec = {"queueName": queue, "podSets": [{"name": "main", "count": 1, "template": pod_template(cpu=2)}]}
    workloads = [kinds.WORKLOAD.new(f"run-{index:04}", world.ns, spec=spec) for index in range(5000)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(world.manager.create, workloads))
    with serving(world, "-n", world.ns) as url:
        browser.get(url)
        eventually(lambda: texts(browser, "#states button") == ["All 5000", "Pending 5000"], timeout=180)
        eventually(lambda: texts(browser, "#jobs td:nth-child(4)") == [f"Pending #{n}" for n in range(1, 101)],
                   timeout=180)
        screenshot(browser, "many")
        click(browser, "#next")
        assert texts(browser, "#range") == ["101–200 of 5000"]
        browser.find_element("id", "search").send_keys("run-4999")
        assert texts(browser, "#jobs a") == ["workload/run-4999"]
        assert browser.get_log("browser") == []
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(world.manager.delete, workloads))
