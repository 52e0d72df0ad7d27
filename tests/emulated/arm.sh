#!/usr/bin/env bash
# `make test-arm`: the smoke test in Debian's arm64 Python under qemu-user, or natively on an Arm host.
# Usage: arm.sh PYTHON [g++] [ziglang]. The default is both; ziglang itself is emulated, and takes minutes.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1
shift
[ $# -gt 0 ] || set -- g++ ziglang
root=$PWD/build/emulated/arm
source tests/emulated/common.sh
mkdir -p "$root"
export KERNGEN_CACHE_DIR=$root/kernels
unset KERNGEN_CXX KERNGEN_SIMD

if [ "$(uname -m)" = aarch64 ]; then
    record
    for compiler; do
        [ "$compiler" != ziglang ] || "$python" -m pip install --quiet ziglang
        KERNGEN_CXX=$compiler compare "linux aarch64 neon" "$python"
    done
    exit
fi

need qemu-user
if [ ! -e "$root/system/.installed" ]; then
    # With a state of its own, apt fetches another architecture's packages and leaves the host's alone.
    mkdir -p "$root"/apt/{lists,archives}/partial
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null
        -o Dir::State="$root/apt" -o Dir::Cache="$root/apt")
    "${apt[@]}" update
    # Zig learns the system's C library from its /usr/bin/env.
    "${apt[@]}" install -y --download-only --no-install-recommends python3.11 libstdc++6 coreutils
    for package in "$root"/apt/archives/*.deb; do dpkg --extract "$package" "$root/system"; done
    rm -r "$root/apt"
    touch "$root/system/.installed"
fi
platforms=(--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64)
wheels "$root/packages" "${platforms[@]}" .
record

# A Raspberry Pi 4's core: plain Armv8.0, which has NEON but no atomic instructions.
export QEMU_CPU=cortex-a72 QEMU_LD_PREFIX=$root/system
arm=$root/system/usr/bin/python3.11
for compiler; do
    if [ "$compiler" = ziglang ]; then
        need proot
        wheels "$root/ziglang" "${platforms[@]}" ziglang
        # Zig starts Arm programs of its own, which PRoot hands to QEMU. PATH is empty, as if there were no g++.
        compare "linux aarch64 neon" env PYTHONPATH="$root/packages:$root/ziglang" PATH=/nonexistent \
            ZIG_GLOBAL_CACHE_DIR="$root/zig" "$(command -v proot)" -q "$(command -v qemu-aarch64)" "$arm"
    else
        need g++-aarch64-linux-gnu
        compare "linux aarch64 neon" env PYTHONPATH="$root/packages" KERNGEN_CXX=aarch64-linux-gnu-g++ \
            qemu-aarch64 "$arm"
    fi
done
