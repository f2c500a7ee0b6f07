#!/usr/bin/env bash
# Usage: isolate.sh DIR COMMAND...
# Runs COMMAND as the first process of new namespaces and cgroups, which show it nothing of their parents.
# The network namespace is the caller's. The cgroups are listed in DIR/cgroups, for removal afterwards.
set -euo pipefail

# Prints the folder below /sys/fs/cgroup, the controllers and this process's path, for each hierarchy.
hierarchies() {
    local controllers path
    while IFS=: read -r _ controllers path; do
        local folder=${controllers#name=}
        echo "${folder:-unified} ${controllers:--} $path"
    done </proc/self/cgroup
}

enter_new_cgroups() {
    local folder path parent child file
    while read -r folder _ path; do
        parent=/sys/fs/cgroup/$folder$path
        [[ -f $parent/cgroup.procs ]] || continue
        child=$(mktemp -d "$parent/davit-XXXXXX")
        echo "$child" >>"$directory/cgroups"
        if [[ $folder == cpuset ]]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$parent/$file" >"$child/$file"
            done
        fi
        echo $$ >"$child/cgroup.procs"
    done <<<"$(hierarchies)"
}

mount_private_views() {
    local folder controllers
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while read -r folder controllers _; do
        mkdir "/sys/fs/cgroup/$folder"
        case $controllers in
        -) mount -t cgroup2 cgroup2 "/sys/fs/cgroup/$folder" ;;
        name=*) mount -t cgroup -o "none,$controllers" cgroup "/sys/fs/cgroup/$folder" ;;
        *) mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$folder" ;;
        esac
    done <<<"$(hierarchies)"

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
enter_new_cgroups
exec unshare --mount --pid --cgroup --uts --ipc --fork --mount-proc --kill-child "$0" --inside "$@"
