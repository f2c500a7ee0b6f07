"""What the API server and kubectl learn about the aggregated APIs."""

import re

from harness import eventually, kinds
from harness.views import READ_API, VISIBILITY_API, wait_read_api


def test_the_api_server_publishes_openapi_and_logs_no_error(world):
    wait_read_api(world)
    cluster = world.manager
    logged = cluster.api_server.log.stat().st_size
    for api in (READ_API, VISIBILITY_API):
        # A change makes the API server ask again, though it may be backing off since an outage.
        service = kinds.API_SERVICE.new(".".join(reversed(api.split("/"))))
        for value in ("again", None):
            cluster.annotate(service, {"test.davit.dev/ask": value})

    def paths(document):
        return cluster.request("GET", f"/openapi/{document}").json["paths"].keys()

    for api, path in [(READ_API, "workerviews"), (READ_API, "namespaces/{namespace}/jobviews/{name}/log"),
                      (VISIBILITY_API, "clusterqueues/{name}/pendingworkloads")]:
        eventually(lambda: f"apis/{api}" in paths("v3"), f"{api} in OpenAPI v3")
        assert f"/apis/{api}/{path}" in paths(f"v3/apis/{api}")
    eventually(lambda: {f"/apis/{READ_API}/jobviews", f"/apis/{VISIBILITY_API}/clusterqueues/{{name}}/pendingworkloads"}
               <= paths("v2"), "both APIs in OpenAPI v2")

    for output in ("plaintext", "plaintext-openapiv2"):
        assert "A job of any kind" in cluster.kubectl("explain", "jobviews", f"--output={output}").stdout
    assert "resourceGroups" in cluster.kubectl("explain", "clusterqueues.spec").stdout

    fresh = cluster.api_server.log.read_bytes()[logged:].decode()
    assert re.findall(r"^[EW\t].*(?:OpenAPI|download|discovery).*", fresh, re.MULTILINE) == []
