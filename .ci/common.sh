# shellcheck shell=bash
# What ./dev and its scripts share: packages and builds. All of it keeps off stdout and leaves stdin unread.

repo=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
# Debian's own, which sees the python3-* packages whatever comes first in PATH.
python=/usr/bin/python3
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sandboxd
export python cache

# PACKAGE, or PACKAGE:PROGRAM where a program of that name from anywhere will do.
declare -A package_groups=(
    [build]="gcc libc6-dev meson ninja-build pkgconf scdoc libgit2-dev libinih-dev libjson-c-dev libmd-dev
        libseccomp-dev libsqlite3-dev libsystemd-dev libuv1-dev libxxhash-dev zlib1g-dev"
    [test]="libcmocka-dev python3-pytest python3-pytest-timeout python3-pytest-xdist python3-fastjsonschema
        python3-jsonschema python3-venv attr bubblewrap curl git iproute2 jq make nodejs:node npm:npm procps
        python3-pip ripgrep:rg socat tmux vim:vim acl fakeroot openssh-client libnss-wrapper libwrap0 maven:mvn redis-tools
        postgresql-client:psql libxml2"
    [lint]="clang-format clang-tidy shellcheck python3-venv git libcmocka-dev nodejs:node npm:npm"
    [package]="build-essential debhelper lintian"
    [vm]="mmdebstrap e2fsprogs qemu-system-x86 qemu-utils"
    [fuzz]="clang libclang-rt-dev"
)

say() {
    printf 'dev: %s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

is_installed() {
    if [[ $1 == *:* ]]; then
        command -v "${1#*:}" >/dev/null
    else
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
    fi
}

install_packages() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    local advice="as root, run: apt-get update && apt-get install $*"
    say "installing missing packages: $*"
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || die "that needs root, and there is no sudo; $advice"
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable archive fails the update, though the others may have all we need.
    "${apt[@]}" update </dev/null >&2 || true
    "${apt[@]}" install --yes --no-install-recommends "$@" </dev/null >/dev/null ||
        die "cannot install them; $advice"
}

# need [GROUP...]: installs what is missing of these groups, or of all.
need() {
    local group entry missing=()
    [ $# -gt 0 ] || set -- "${!package_groups[@]}"
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian, so nothing is installed for you; .ci/common.sh lists what is needed ($*)"
        return
    fi
    for group; do
        [ -n "${package_groups[$group]:-}" ] || die "there is no package group '$group'"
        for entry in ${package_groups[$group]}; do
            is_installed "$entry" || [[ " ${missing[*]} " == *" ${entry%:*} "* ]] || missing+=("${entry%:*}")
        done
    done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

# provide NAME COMMAND...: prints the directory that `COMMAND... DIRECTORY` fills, once. The tests run its programs as
# other users, so it cannot lie in a home.
provide() (
    local directory=/var/tmp/sandboxd-$1-$UID
    shift
    umask 022
    mkdir "$directory" 2>/dev/null || true
    if [ ! -O "$directory" ] || [ -L "$directory" ]; then die "$directory belongs to someone else"; fi
    exec 9<"$directory"
    flock 9
    if [ "$(cat "$directory/ready" 2>/dev/null)" != "$*" ]; then
        say "filling $directory: $*"
        rm -rf "$directory/env" "$directory/ready"
        "$@" "$directory/env"
        echo "$*" >"$directory/ready"
    fi
    echo "$directory/env"
)

# from_conda_forge SPEC DIRECTORY
from_conda_forge() {
    quietly micromamba create --yes --always-copy --prefix "$2" --channel conda-forge "$1"
}

# unpack_packages PACKAGE... DIRECTORY: runs none of their scripts.
unpack_packages() {
    local directory=${*: -1} archive
    mkdir "$directory"
    # Without lists, or with old ones, apt finds no archive.
    env -C "$directory" apt-get download "${@:1:$#-1}" &>/dev/null || {
        [ "$(id -u)" != 0 ] || apt-get -qq update </dev/null >&2 || true
        quietly env -C "$directory" apt-get download "${@:1:$#-1}"
    }
    for archive in "$directory"/*.deb; do
        quietly dpkg-deb --extract "$archive" "$directory"
        rm "$archive"
    done
}

# Debian's git is too old for reftable. Where micromamba is, this installs conda-forge's and names it to the tests.
provide_new_git() {
    if [ -n "${SANDBOXD_NEW_GIT:-}" ] || ! command -v micromamba >/dev/null; then return; fi
    SANDBOXD_NEW_GIT=$(provide git from_conda_forge 'git>=2.45')/bin/git
    export SANDBOXD_NEW_GIT
}

# The same for Node, whose permission model has changed since version 20.
provide_new_node() {
    if [ -n "${SANDBOXD_NEW_NODE:-}" ] || ! command -v micromamba >/dev/null; then return; fi
    SANDBOXD_NEW_NODE=$(provide node from_conda_forge 'nodejs>=25')/bin/node
    export SANDBOXD_NEW_NODE
}

# Installing a server's package would start a service. So those that are missing are only unpacked, under a root that
# is named to the tests. The group test has their libraries.
provide_servers() {
    local client missing=()
    if [ -n "${SANDBOXD_SERVERS:-}" ] || ! command -v dpkg-query >/dev/null; then return; fi
    is_installed openssh-server || missing+=(openssh-server)
    for client in /usr/lib/postgresql/*/bin/psql; do
        [ ! -e "$client" ] || [ -e "${client%/*}/postgres" ] || missing+=("postgresql-$(cut -d/ -f5 <<<"$client")")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    SANDBOXD_SERVERS=$(provide servers unpack_packages "${missing[@]}")
    export SANDBOXD_SERVERS
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || {
        printf '%s\n' "$output" >&2
        die "failed: $*"
    }
}

build_directory() {
    if [ "$1" = test ]; then echo "$repo/build"; else echo "$repo/build-$1"; fi
}

configure() {
    local variant=$1 directory=$2 compiler=() options=(-Dwerror=true -Dtest_hooks=true)
    case $variant in
    release) options=() ;;
    sanitize) options+=("-Db_sanitize=address,undefined" -Doptimization=1 -Dc_args=-fno-sanitize-recover=all) ;;
    fuzz)
        compiler=(CC=clang)
        options=("-Db_sanitize=address,undefined" -Db_lundef=false -Doptimization=1
            "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all")
        ;;
    esac
    quietly env "${compiler[@]}" meson setup "$directory" "$repo" "${options[@]}"
}

# build release|test|sanitize|fuzz [TARGET...]. Builds of one variant take turns.
build() {
    local variant=$1 directory lock
    shift
    directory=$(build_directory "$variant")
    lock=$directory/dev.lock
    mkdir -p "$directory" || die "cannot write to $repo: use a clone of your own"
    {
        flock 9
        if [ ! -f "$directory/build.ninja" ]; then
            say "building in $directory"
            configure "$variant" "$directory"
        elif [ "$variant" != release ] && ! grep -q cmocka "$directory/build.ninja"; then
            # Configured before cmocka was installed, and so without the unit tests.
            quietly meson setup --reconfigure "$directory" "$repo"
        fi
        quietly ninja -C "$directory" "$@"
    } 9>"$lock"
}

# Tests spend much of their time waiting, so there is one more of them than there are cores.
test_jobs() {
    local cores
    cores=$(nproc)
    echo "${SANDBOXD_TEST_JOBS:-$((cores < 8 ? cores + 1 : 8))}"
}
