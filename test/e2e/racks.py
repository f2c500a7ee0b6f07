"""Queues, nodes and jobs with a topology."""

from harness import eventually, kinds
from localfleet.cluster import GPU

K = "kueue.x-k8s.io/"
REQUIRED, PREFERRED = f"{K}podset-required-topology", f"{K}podset-preferred-topology"
BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
INDEX = "batch.kubernetes.io/job-completion-index"
POOL = {"example.com/pool": "racked"}


def topology(name, *levels):
    return kinds.TOPOLOGY.new(name, spec={"levels": [{"nodeLabel": level} for level in levels]})


def racked_queue(world, workers, **options):
    name = world.manager.create(topology(world.name("racks"), BLOCK, RACK, HOST))["metadata"]["name"]
    flavor = world.flavor(topologyName=name, nodeLabels=POOL)
    return world.queue(workers, flavors={flavor: {"cpu": 100, GPU: 100}}, **options)


def racks(**sizes):
    return [{"name": f"{rack}{index}", "gpu": 8, "labels": {**POOL, BLOCK: "one", RACK: rack}}
            for rack, size in sizes.items() for index in range(size)]


def asking(manifest, annotations):
    manifest["spec"]["template"]["metadata"]["annotations"].update(annotations)
    return manifest


def in_one_rack(world, pods=4, **options):
    """Two pods to a node."""
    manifest = world.job_manifest(pods=pods, gpu=4, completionMode="Indexed", **options)
    return world.manager.create(asking(manifest, {REQUIRED: RACK}))


def nodes_by_rank(world, job):
    """On the manager cluster, once all its pods run."""
    def landed():
        pods = [pod for pod in world.manager.list(kinds.POD, world.ns, f"job-name={job['metadata']['name']}")
                if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]]
        assert len(pods) == job["spec"]["parallelism"]
        return [pod["spec"]["nodeName"] for pod in sorted(pods, key=lambda pod: pod["metadata"]["labels"][INDEX])]

    return eventually(landed, "its pods to run")
