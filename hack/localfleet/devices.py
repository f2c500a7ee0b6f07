"""What a driver of dynamic resource allocation would publish for simulated nodes, and claims on it."""

import uuid
from typing import Any, Optional

from .kinds import CLAIM_TEMPLATE, DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE, Json

DRIVER = "gpu.nvidia.com"
ATTRIBUTES = f"device.attributes['{DRIVER}']"


def device_class(name: str = DRIVER, type_: str = "gpu", **spec: Any) -> Json:
    expression = f"device.driver == '{DRIVER}' && {ATTRIBUTES}.type == '{type_}'"
    return DEVICE_CLASS.new(name, spec={"selectors": [{"cel": {"expression": expression}}], **spec})


def gpu(index: int, product: str = "NVIDIA H100 80GB HBM3", memory: str = "80Gi", type_: str = "gpu",
        **fields: Any) -> Json:
    texts = {"type": type_, "productName": product, "brand": "Nvidia", "architecture": "Hopper",
             "uuid": f"GPU-{uuid.uuid4()}", "resource.kubernetes.io/pciBusID": f"0000:{index:02x}:00.0",
             "resource.kubernetes.io/pcieRoot": f"pci0000:{index // 2:02x}"}
    versions = {"driverVersion": "580.65.6", "cudaDriverVersion": "13.0.0", "cudaComputeCapability": "9.0.0"}
    return {"name": f"{type_}-{index}", "capacity": {"memory": {"value": memory}}, **fields,
            "attributes": {**{name: {"string": text} for name, text in texts.items()},
                           **{name: {"version": text} for name, text in versions.items()}}}


def resource_slice(node: str, devices: list[Json], **spec: Any) -> Json:
    """A node's whole pool."""
    return RESOURCE_SLICE.new(f"{node}-gpus", spec={
        "driver": DRIVER, "nodeName": node, "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": devices, **spec})


def request(count: int = 1, class_: str = DRIVER, selector: Optional[str] = None, **fields: Any) -> Json:
    """The fields of an `exactly`, or with a name those of one of `firstAvailable`."""
    return {"deviceClassName": class_, **({"count": count} if count else {}), **fields,
            **({"selectors": [{"cel": {"expression": selector}}]} if selector else {})}


def _claim_spec(wanted: Json) -> Json:
    body = wanted if "firstAvailable" in wanted else {"exactly": wanted}
    return {"devices": {"requests": [{"name": "gpu", **body}]}}


def claim(name: str, namespace: str, wanted: Json) -> Json:
    return RESOURCE_CLAIM.new(name, namespace, spec=_claim_spec(wanted))


def claim_template(name: str, namespace: str, wanted: Json) -> Json:
    return CLAIM_TEMPLATE.new(name, namespace, spec={"spec": _claim_spec(wanted)})
