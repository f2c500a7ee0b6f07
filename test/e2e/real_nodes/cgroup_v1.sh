# Sourced by isolate.sh on a host with cgroup v1, which has a hierarchy for each controller.
# shellcheck shell=bash

# Prints the folder below /sys/fs/cgroup, the controllers and this process's path, for each hierarchy.
hierarchies() {
    local controllers path
    while IFS=: read -r _ controllers path; do
        local folder=${controllers#name=}
        echo "${folder:-unified} ${controllers:--} $path"
    done </proc/self/cgroup
}

# run_in_new_cgroups LISTING COMMAND...
run_in_new_cgroups() {
    local folder path parent child file
    while read -r folder _ path; do
        parent=/sys/fs/cgroup/$folder$path
        [[ -f $parent/cgroup.procs ]] || continue
        child=$(mktemp -d "$parent/davit-XXXXXX")
        echo "$child" >>"$1"
        if [[ $folder == cpuset ]]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$parent/$file" >"$child/$file"
            done
        fi
        echo $$ >"$child/cgroup.procs"
    done <<<"$(hierarchies)"
    exec unshare --cgroup "${@:2}"
}

mount_cgroups() {
    local folder controllers
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while read -r folder controllers _; do
        mkdir "/sys/fs/cgroup/$folder"
        case $controllers in
        -) mount -t cgroup2 cgroup2 "/sys/fs/cgroup/$folder" ;;
        name=*) mount -t cgroup -o "none,$controllers" cgroup "/sys/fs/cgroup/$folder" ;;
        *) mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$folder" ;;
        esac
    done <<<"$(hierarchies)"
}
