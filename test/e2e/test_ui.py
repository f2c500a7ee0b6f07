"""kubectl davit ui: its guards, and the page in headless Chromium.

With DAVIT_SCREENSHOTS=FOLDER the browser tests leave pictures there; docs/ui.png is tokenize.png.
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

from harness import BIN, FOREVER, GPU, Script, consistently, eventually, kinds, pod_template
from harness.program import SANITIZER_ENV
from harness.views import output, spread_hyperjob, viewer, wait_read_api, wait_state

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
    for flag in ("--headless=new", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1280,1290",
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


def press(browser, *keys):
    """Keys are named as in selenium's Keys, or are text."""
    from selenium.webdriver import ActionChains, Keys
    ActionChains(browser).send_keys(*(getattr(Keys, key, key) for key in keys)).perform()


def focused(browser):
    return browser.execute_script("return document.activeElement.id || document.activeElement.innerText")


def tab_to(browser, text):
    for _ in range(40):
        press(browser, "TAB")
        if focused(browser).startswith(text):
            return
    pytest.fail(f"the keyboard does not reach {text}")


def narrow(browser):
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": False})


def overflowing(browser):
    return browser.execute_script("return [...document.querySelectorAll('body *')].filter(node => "
                                  "node.getBoundingClientRect().right > innerWidth).map(node => node.outerHTML)")


def draw_a_busy_month(browser):
    """Adds what no test has the time or the nodes for, as the read API would give it."""
    usage = {"since": "2026-04-01", "until": "2026-04-30", "items": [
        {"day": f"2026-04-{day:02}", "namespace": f"team{team}", "resource": GPU, "hours": day * team,
         "borrowedHours": 1, "lostHours": 0} for day in range(1, 31) for team in range(8)]}
    gpus = {"used": 200, "free": 120, "held": 0, "setAside": 0}
    racks = [{"name": "r1", "furtherRacks": 3, **gpus,
              "nodes": [{"count": 40, **gpus}, {"count": 9, "mixed": True, **gpus}]}]
    browser.execute_script("""
        const [{usageChart}, {workerCard}] = await Promise.all(['usage.js', 'workers.js'].map(
            name => import(new URL(name, location))));
        const busy = Object.assign(document.createElement('section'), {id: 'busy'});
        busy.append(...usageChart(arguments[0], {}).filter(Boolean), workerCard({metadata: {}}, arguments[1]));
        document.querySelector('main').append(busy);
        busy.scrollIntoView();""", usage, racks)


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
        for path in ("workers", "quotas", "nodes?name=worker3", "job?namespace=default&name=job.a"):
            assert get(f"{root}api/{path}")[0] == 403, path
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
@pytest.mark.davit(config={"davit": {"starvationTimeout": "1s"}})
def test_the_page_follows_the_fleet_and_shows_markup_as_text(world, browser):
    racked = [{"gpu": 8, "labels": {"example.com/rack": f"rack-{index // 3 + 1}"}} for index in range(6)]
    world.nodes(world.worker1, *racked[:5], {**racked[5], "unschedulable": True})
    world.nodes(world.worker2, {"gpu": 8}, {"gpu": 8})
    world.nodes(world.bare, {"resources": {"amd.com/gpu": 4, "nvidia.com/mig-1g.5gb": 7, "hugepages-2Mi": "2Gi"}})
    flavor = world.flavor()
    world.manager.create(kinds.COHORT.new("lab", spec={"parentName": "company"}))
    for name, gpus in (("vision", 64), ("research", 24)):
        world.queue(world.workers[:2], flavors={flavor: {"cpu": 160, "memory": "1Ti", GPU: gpus}}, name=name,
                    cohortName="lab")
    wait_state(world, spread_hyperjob(world, "llm", "research", Script(seconds=FOREVER), pods=2, gpu=6), "Running")
    wait_state(world, world.job(name="finetune", cpu=24, gpu=2, pod={"requests": {"memory": "96Gi"}}), "Running")
    wait_state(world, world.job(name="evaluate", cpu=8, gpu=1, script=Script(waiting="ImagePullBackOff")), "Starting")
    crash = world.job(name="tokenize", gpu=1, script=Script(seconds=0, exit_code=137, reason="OOMKilled"))
    wait_state(world, crash, "Failed")
    world.wait_pending(world.job("vision", name="pretrain", cpu=4, gpu=8, pods=4), GPU)

    with serving(world, "-A") as url:
        browser.get(url)
        eventually(lambda: texts(browser, "#jobs td:nth-child(4)") ==
                   ["Running", "Running", "Starting", "Pending #1", "Failed"])
        eventually(lambda: "ImagePullBackOff" in texts(browser, "#jobs tr")[2])
        eventually(lambda: "held" in texts(browser, "#workers .map")[0])
        first, _, third = texts(browser, "#workers .card")
        assert "of 40 free" in first and "rack-1" in first and "rack-2" in first
        assert len(texts(browser, "#workers .card:first-child i")) == 48 and len(texts(browser, ".map .setAside")) == 8
        assert all(text in third for text in ("amd.com/gpu\n4 of 4 free", "mig-1g.5gb\n7 of 7", "2Gi of 2Gi free"))
        assert "amd.com/gpu=4/4" in output(world, "clusters", "worker3")
        eventually(lambda: "27 of 24 used, 3 borrowed" in texts(browser, "#queues")[0])
        assert texts(browser, "#queues strong") == ["company", "lab", "research", f"{world.ns}/research", "vision",
                                                    f"{world.ns}/vision"]
        eventually(lambda: f"hours of {GPU}" in texts(browser, "#usage")[0] and world.ns in texts(browser, "#usage")[0])
        click(browser, "#jobs a", "hyperjob/llm")
        eventually(lambda: texts(browser, "#detail .title strong") ==
                   ["worker1", "llm-worker1-0", "worker2", "llm-worker2-0"])
        screenshot(browser, "parts")
        for name, words in (("pretrain", "waits for room"), ("tokenize", "OOMKilled in pod tokenize-")):
            click(browser, "#jobs a", f"job/{name}")
            eventually(lambda: words in texts(browser, "#detail .headline")[0])
            assert output(world, "why", name, "-n", world.ns).splitlines()[0].endswith(texts(browser, ".headline")[0])
            browser.execute_script("scrollTo(0, 0)")
            screenshot(browser, name)
        assert "137" in texts(browser, ".timeline td") and "submitted by" in texts(browser, "#detail")[0]
        narrow(browser)
        assert overflowing(browser) == []
        screenshot(browser, "narrow-top")
        browser.execute_script("document.getElementById('detail').scrollIntoView()")
        screenshot(browser, "narrow-job")

        draw_a_busy_month(browser)
        assert texts(browser, "#busy .legend span")[::5] == ["team7 3,255", "3 more 1,395"]
        assert len(texts(browser, "#busy .day")) == 30 and texts(browser, "#busy .node") == ["×40", "×9"]
        assert overflowing(browser) == []
        screenshot(browser, "narrow-busy")

        world.queue([world.bare])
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
        assert overflowing(browser) == []
        assert browser.title == "Davit" and texts(browser, "main img, main script, main b") == []
        assert browser.get_log("browser") == []
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith(url) for name in fetched)
    eventually(lambda: texts(browser, "#freshness")[0].startswith("Out of date"))


@pytest.mark.slow
@pytest.mark.davit(replicas=2)
def test_the_keyboard_and_the_address_hold_through_refreshes_a_freeze_and_a_new_leader(world, browser):
    queue, other = world.queue(), world.namespace()
    world.local_queue(queue, queue, other)
    wait_state(world, world.job(name="train", namespace=other), "Running")
    wait_state(world, world.job(name="train", script=Script(seconds=0, exit_code=137, reason="OOMKilled")), "Failed")
    moving = world.job(name="wait", gpu=1, script=Script(waiting="ContainerCreating"))

    def liveness():
        return texts(browser, "#liveness")[0]

    with serving(world, "-n", world.ns) as url:
        browser.get(url)
        eventually(lambda: "ContainerCreating" in texts(browser, "#jobs tr")[0])
        press(browser, "TAB", "ENTER")
        tab_to(browser, "job/train")
        world.manager.delete(moving)
        wait_state(world, world.job(name="above"), "Running")
        eventually(lambda: texts(browser, "#jobs a") == ["job/above", "job/train"])
        assert focused(browser) == "job/train"
        press(browser, "ENTER")
        eventually(lambda: "OOMKilled" in texts(browser, "#detail .headline")[0])
        tab_to(browser, "Close")
        consistently(lambda: focused(browser) == "Close", seconds=2.5)
        for close in ("ENTER", "ESCAPE"):
            press(browser, close)
            assert focused(browser) == "job/train" and not browser.find_element("id", "detail").is_displayed()
            press(browser, "ENTER")

        tab_to(browser, "search")
        press(browser, "oomkilled")
        browser.refresh()
        eventually(lambda: texts(browser, "#jobs a") == ["job/train"] and "OOMKilled" in texts(browser, ".headline")[0])
        browser.get(f"{url}#{other}/job.train")
        eventually(lambda: texts(browser, "#detail .toolbar .state") == ["Running"])
        browser.back()

        narrow(browser)
        eventually(lambda: liveness() == "Live")
        leader = world.davit.leader()
        for act, wanted in ((leader.freeze, "Out of date"), (leader.thaw, "Live")):
            act()
            eventually(lambda: liveness() == wanted, timeout=10)
            browser.execute_script("scrollTo(0, document.body.scrollHeight)")
            assert browser.execute_script(
                "return scrollY > 0 && document.getElementById('top').getBoundingClientRect().top === 0")
            assert "as of" in texts(browser, "#freshness")[0] and overflowing(browser) == []
            screenshot(browser, wanted.replace(" ", "-").lower())

        world.davit.leader().terminate()
        wait_read_api(world)
        wait_state(world, world.job(), "Running")
        click(browser, "#detail button", "Close")
        browser.get(f"{url}#job={world.ns}/job.train")
        eventually(lambda: liveness() == "Live" and len(texts(browser, "#jobs a")) >= 3)
        eventually(lambda: "137" in texts(browser, ".timeline td"))
        assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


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
        click(browser, "#jobs-pager button", "Next")
        browser.refresh()
        eventually(lambda: texts(browser, "#jobs-pager .range") == ["101–200 of 5000"], timeout=180)
        browser.find_element("id", "search").send_keys("run-4999")
        assert texts(browser, "#jobs a") == ["workload/run-4999"]
        assert browser.get_log("browser") == []
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(world.manager.delete, workloads))
