# What arm.sh and windows.sh share. Each sets $python, the host's, and $root, its own folder under build/.

# Installs those of these Debian packages that are missing, which takes root.
need() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# Unpacks wheels for another system's Python 3.11. Usage: wheels FOLDER PIP-ARGUMENTS
wheels() {
    [ "$1/.installed" -nt pyproject.toml ] && return
    rm -rf "$1"
    "$python" -m pip install --quiet --python-version 3.11 --only-binary :all: --target "$@"
    # Only its dependencies were wanted: the checkout is what runs.
    rm -rf "$1"/kerngen*
    touch "$1/.installed"
}

# The host's own results, for the other system's to be compared with.
record() {
    KERNGEN_CACHE_DIR=$PWD/build/kernels "$python" -m tests.emulated.smoke --record "$root/host.npz"
}

# Usage: compare SYSTEM COMMAND, where the command starts that system's Python. Every kernel is built afresh.
compare() {
    rm -rf "$root/kernels"
    "${@:2}" -m tests.emulated.smoke --expect "$1" --compare "$root/host.npz"
}
