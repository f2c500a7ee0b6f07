"""Reading manifests, and installing the CRDs among them."""

from pathlib import Path
from typing import Iterable

import yaml

from .client import Client
from .kinds import Json, Kind, condition
from .waiting import eventually


def parse(text: str) -> list[Json]:
    return [document for document in yaml.load_all(text, Loader=yaml.CSafeLoader) if document]


def load(*paths: Path) -> list[Json]:
    """Every object in the given files, and in the YAML files below the given folders."""
    files = [file for path in paths for file in (sorted(path.rglob("*.yaml")) if path.is_dir() else [path])]
    return [obj for file in files if file.name != "kustomization.yaml" for obj in parse(file.read_text())]


def kind_defined_by(crd: Json) -> Kind:
    spec = crd["spec"]
    stored = next(version["name"] for version in spec["versions"] if version["storage"])
    return Kind(f"{spec['group']}/{stored}", spec["names"]["kind"])


def install_crds(cluster: Client, crds: Iterable[Json]) -> None:
    """Create or replace them, and wait until they are served."""
    installed = [cluster.update(crd, lambda current: current.update(spec=crd["spec"])) if cluster.exists(crd)
                 else cluster.create(crd) for crd in crds]
    for crd in installed:
        eventually(lambda: condition(cluster.refresh(crd), "Established", "True")
                   and cluster.answers(kind_defined_by(crd).path()), f"CRD {crd['metadata']['name']}")
