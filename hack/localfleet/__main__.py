"""The commands behind hack/fleet."""

import sys
from pathlib import Path

from .cluster import FleetError
from .fleet import TEST_CLUSTERS, Fleet
from .tools import ToolError


def main(command: str, directory: Path) -> None:
    if command == "down":
        Fleet.attach(directory).stop()
        return
    fleet = Fleet.start(TEST_CLUSTERS, directory)
    fleet.keep()
    for cluster in fleet.clusters.values():
        print(f"{cluster.name}: kubectl --kubeconfig {cluster.kubeconfig}")
    print(f"Test with: DAVIT_FLEET={directory} hack/test -k NAME\nStop with: hack/fleet down {directory}")


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except (FleetError, ToolError) as error:
        sys.exit(f"fleet: {error}")
