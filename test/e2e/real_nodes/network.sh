#!/usr/bin/env bash
# Usage: network.sh DIR CLUSTER...
# Joins the clusters by a bridge with no uplink, the n-th at 10.200.0.1n, and runs them. Needs isolate.sh around it.
set -euo pipefail
here=$(dirname "$0") directory=$1 number=0

ip link add fleet type bridge
ip address add 10.200.0.1/24 dev fleet
ip link set fleet up
for cluster in "${@:2}"; do
    number=$((number + 1))
    ip netns add "$cluster"
    ip link add "to-$cluster" type veth peer name eth0 netns "$cluster"
    ip link set "to-$cluster" master fleet up
    ip -n "$cluster" address add "10.200.0.1$number/24" dev eth0
    ip -n "$cluster" link set eth0 up
    ip -n "$cluster" route add default via 10.200.0.1
    nsenter "--net=/run/netns/$cluster" "$here/isolate.sh" "$directory/$cluster" \
        "$here/cluster.sh" "$directory/$cluster" "$number" >"$directory/$cluster/cluster.log" 2>&1 &
done
wait -n
