# Sourced by isolate.sh on a host with cgroup v2, where a cgroup either holds processes or passes controllers on.
# shellcheck shell=bash

passes_controllers_on() {
    [[ $(grep -owE 'cpu|memory|pids' "$1/cgroup.subtree_control" | wc -l) == 3 ]]
}

# run_in_new_cgroups LISTING COMMAND...
run_in_new_cgroups() {
    local parent child
    parent=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
    until [[ $parent == /sys/fs/cgroup ]] || passes_controllers_on "$parent"; do
        parent=${parent%/*}
    done
    child=$(mktemp -d "$parent/davit-XXXXXX")
    echo "$child" >>"$1"
    mkdir "$child/init"
    echo $$ >"$child/cgroup.procs"
    # The namespace's root is where the process is now. It then moves below, so that the root is empty.
    # shellcheck disable=SC2016
    exec unshare --cgroup bash -ec 'echo $$ >"$0/init/cgroup.procs"; exec "$@"' "$child" "${@:2}"
}

mount_cgroups() {
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    sed -E 's/\w+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
}
