"""What a kubelet would start for a Pod's container."""

import re
from dataclasses import dataclass

from localfleet.kinds import Json


@dataclass
class Container:
    hostname: str
    env: dict[str, str]
    argv: list[str]


def _expand(text: str, env: dict[str, str]) -> str:
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[0] == "$$" else env.get(match[1], match[0]), text)


def container_of(pod: Json, address: str) -> Container:
    """The Pod's first container, given the Pod's IP address."""
    metadata, spec = pod["metadata"], pod["spec"]["containers"][0]
    fields = {"status.podIP": address, "metadata.name": metadata["name"], "metadata.namespace": metadata["namespace"],
              **{f"metadata.{where}['{key}']": value for where in ("labels", "annotations")
                 for key, value in metadata.get(where, {}).items()}}
    env: dict[str, str] = {}
    for variable in spec.get("env", []):
        env[variable["name"]] = (fields[variable["valueFrom"]["fieldRef"]["fieldPath"]] if "valueFrom" in variable
                                 else _expand(variable.get("value", ""), env))
    return Container(pod["spec"].get("hostname", metadata["name"]), env,
                     [_expand(word, env) for word in spec.get("command", []) + spec.get("args", [])])
