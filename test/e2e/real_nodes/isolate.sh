#!/usr/bin/env bash
# Usage: isolate.sh DIR COMMAND...
# Runs COMMAND as the first process of new namespaces and cgroups, which show it nothing of their parents.
# The network namespace is the caller's. The cgroups are listed in DIR/cgroups, for removal afterwards.
set -euo pipefail

if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    # shellcheck source=cgroup_v2.sh
    source "$(dirname "$0")/cgroup_v2.sh"
else
    # shellcheck source=cgroup_v1.sh
    source "$(dirname "$0")/cgroup_v1.sh"
fi

mount_private_views() {
    local folder
    mount -t sysfs -o ro sysfs /sys
    mount_cgroups

    # Only the network's settings are this namespace's own; the rest of /proc/sys is the host's.
    mount --bind /proc/sys /proc/sys
    mount --bind /proc/sys/net /proc/sys/net
    mount -o remount,bind,ro /proc/sys
    mount -t tmpfs tmpfs /run
    for folder in lib log cache; do
        mkdir -p "$directory/var/$folder"
        mount --bind "$directory/var/$folder" "/var/$folder"
    done
    ip link set lo up
}

if [[ $1 == --inside ]]; then
    directory=$2
    mount_private_views
    exec "${@:3}"
fi
directory=$1
run_in_new_cgroups "$directory/cgroups" \
    unshare --mount --pid --uts --ipc --fork --mount-proc --kill-child "$0" --inside "$@"
