# Sourced by the scripts of this folder: moves to the project's root and installs what is missing.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian's own interpreter, because it is the one that sees Debian's Python packages.
PYTHON=${PYTHON:-/usr/bin/python3}

# Named, because the same build folder may also have been set up for the benchmarks and the simulation.
PROGRAMS=(davit-manager davit-agent kubectl-davit)

# Debian 12 has llhttp only as sources, and promtool only beside its server.
case $(cat /etc/debian_version 2>/dev/null) in
12*) LLHTTP_PACKAGE=node-llhttp PROMTOOL_PACKAGE=prometheus ;;
*) LLHTTP_PACKAGE=libllhttp-dev PROMTOOL_PACKAGE=promtool ;;
esac

# Layout and findings differ between versions. Debian 12 and 13 both have this one; the preset "fuzz" names it too.
LLVM=19

BUILD_PACKAGES=(build-essential cmake ninja-build pkg-config libcurl4-openssl-dev libjansson-dev libuv1-dev
    libssl-dev libcmocka-dev libyaml-dev uthash-dev "$LLHTTP_PACKAGE")
FLEET_PACKAGES=(etcd-server openssl ca-certificates python3 python3-yaml)
TEST_PACKAGES=(etcd-client python3-pytest git file dpkg-dev procps)
BROWSER_PACKAGES=(chromium chromium-driver python3-selenium fonts-dejavu-core)
SHELL_PACKAGES=(zsh fish)
RELEASE_PACKAGES=(libhttp-parser-dev) # What the earlier releases of test/e2e/upgrade need besides.
OPERATOR_PACKAGES=(bubblewrap socat iproute2)
FUZZ_PACKAGES=("clang-$LLVM" "libclang-rt-$LLVM-dev")
LINT_PACKAGES=(git "clang-format-$LLVM" "clang-tidy-$LLVM" flake8 mypy python3-typeshed python3-pytest python3-yaml
    shellcheck)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the comment at the top of the calling script and exits, if the first argument asks for it.
offer_help() {
    case "${1:-}" in -h | --help)
        sed -n '2,/^[^#]/s/^# \{0,1\}//p' "hack/${0##*/}"
        exit 0
        ;;
    esac
}

need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "Not a Debian system; assuming that the equivalents of these are installed: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    local turn # Two scripts may get here at once, and apt lets only one fetch.
    exec {turn}<hack/setup.sh
    flock "$turn"
    "${as_root[@]}" apt-get update -qq || echo "Could not refresh the package lists; trying with the old ones." >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null ||
        die "could not install packages. As root, run: apt-get install ${missing[*]}"
    flock --unlock "$turn"
}

# Puts Debian's promtool on PATH. Its package is only unpacked, because installing it may start a server.
need_promtool() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/davit/prometheus
    PATH=$PATH:$folder/usr/bin
    command -v promtool >/dev/null && return
    mkdir -p "$folder"
    (
        cd "$folder"
        apt-get download -qq "$PROMTOOL_PACKAGE" || { apt-get update -qq && apt-get download -qq "$PROMTOOL_PACKAGE"; }
        dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb
    ) || die "could not get promtool. Run apt-get update as root, or put promtool on PATH"
}

# build_preset PRESET [TARGET...]
build_preset() {
    local preset=$1
    shift
    mkdir -p "build/$preset"
    # Tests that run side by side may both build.
    [[ -f build/$preset/build.ninja ]] || flock "build/$preset" cmake --preset "$preset" --log-level=WARNING >/dev/null
    flock "build/$preset" cmake --build "build/$preset" ${1:+--target "$@"}
}

# For a target that only a release build with tests has.
build_with_tests() {
    mkdir -p build/release
    flock build/release cmake --preset release -DDAVIT_TESTS=ON --log-level=WARNING >/dev/null
    build_preset release "$@"
}

run_module() {
    PYTHONPATH=$PWD/hack exec "$PYTHON" -m "$@"
}
