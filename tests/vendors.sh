#!/bin/sh
# `make test-vendors`: tests on other vendors' software, which it installs into build/vendors.
# Usage: vendors.sh PYTHON [PYTEST ARGUMENTS]. VENDORS names the parts to run; the default is all of them:
#   intel    Intel's OpenCL CPU runtime, with vector and with scalar kernels
#   mesa     Mesa's OpenCL on the CPU, which has neither float64 nor subnormal numbers; needs Debian 12
#   pycuda   a real PyCUDA, against the double of the driver; needs micromamba
#   sycl     the sycl target's sources, under Intel's icpx and on its CPU runtime; needs micromamba
set -eu
cd "$(dirname "$0")/.."
python=$1
shift

# Points OpenCL at one driver alone, and checks that its platform has the expected name.
use_opencl() {
    mkdir -p "$prefix/icd"
    echo "$1" > "$prefix/icd/vendor.icd"
    export OCL_ICD_VENDORS="$prefix/icd" KERNGEN_TEST_TARGETS=opencl STRICT=1
    "$python" -c "
from kerngen.runtime.opencl import _usable_devices
device = _usable_devices()[0]
print(device.platform.name, device.driver_version, device.name)
assert '$2' in device.platform.name"
}

intel() {
    [ -e "$prefix/lib/libintelocl.so" ] ||
        "$python" -m pip install --quiet --ignore-installed --prefix "$prefix" intel-opencl-rt intel-cmplr-lib-rt
    # The wheel's own .icd file names a path that does not exist.
    use_opencl "$prefix/lib/libintelocl.so" Intel
    failed=0
    "$python" -m pytest -q tests/conformance "$@" || failed=1
    echo "== intel, with the scalar kernels that a GPU gets"
    KERNGEN_OPENCL_LANES=1 "$python" -m pytest -q tests/conformance "$@" || failed=1
    return $failed
}

# Unpacked and not installed: every OpenCL program would load an installed one, and its LLVM clashes with others.
unpack_mesa() {
    if ! dpkg --status libclang-common-15-dev > /dev/null 2>&1; then
        echo "Mesa reads Clang's headers from a fixed path: apt-get install libclang-common-15-dev." >&2
        return 1
    fi
    lacking=$(apt-get install --simulate --no-install-recommends mesa-opencl-icd | awk '/^Inst [^ ]+ \(/ { print $2 }')
    mkdir -p "$prefix/packages"
    # shellcheck disable=SC2086
    (cd "$prefix/packages" && apt-get download -qq mesa-opencl-icd libclc-15 $lacking)
    for package in "$prefix"/packages/*.deb; do dpkg --extract "$package" "$prefix"; done
    rm -r "$prefix/packages"
    # The path of libclc is compiled in, so this copy gets a relative one of the same length.
    ln -sf usr/lib/clc/spirv64-mesa3d-.spv "$prefix/libclc-64.spv"
    LC_ALL=C sed 's|/usr/lib/clc/spirv64-mesa3d-\.spv|build/vendors/mesa/libclc-64.spv|' \
        "$prefix"/usr/lib/*/libRusticlOpenCL.so.1 > "$prefix/draft"
    mv "$prefix/draft" "$prefix/rusticl.so"
}

mesa() {
    [ -e "$prefix/rusticl.so" ] || unpack_mesa
    LD_LIBRARY_PATH=$(echo "$prefix"/usr/lib/*-linux-gnu)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH RUSTICL_ENABLE=llvmpipe LP_CL=1 KERNGEN_OPENCL_LANES=1
    export MESA_SHADER_CACHE_DIR="$prefix/cache"
    use_opencl "$prefix/rusticl.so" rusticl
    # llvmpipe leaves every loop once a work-item has made 65,535 rounds in all, which must be an error.
    KERNGEN_LAUNCH_STEPS=1000000 "$python" -c "
import kerngen as kg, pytest
with pytest.raises(kg.TargetError, match='loops short'):
    kg.solve(kg.Model({'x': 1}, initial={'x': 0}), (0, 1), method='rk4', dt=1e-5, dtype='float32', target='opencl')"
    # A step with events takes about a thousand. Status 5: no test chosen.
    events=tests/conformance/test_events.py failed=0
    KERNGEN_LAUNCH_STEPS=20 "$python" -m pytest -q $events "$@" || [ $? -eq 5 ] || failed=1
    # Mesa inlines a software fma at every use, and would compile the random expressions for many minutes.
    "$python" -m pytest -q tests/conformance --ignore $events \
        --deselect tests/conformance/test_functions.py::test_random_expressions_and_their_derivatives "$@" ||
        [ $? -eq 5 ] || failed=1
    return $failed
}

pycuda() {
    [ -e "$prefix/bin/pytest" ] ||
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
            python=3.11 pycuda click hypothesis jinja2 pytest scipy sympy tqdm
    failed=0
    "$prefix/bin/python" -m pytest -q tests/runtime/test_launchers.py tests/runtime/test_device_arrays.py -k cuda || failed=1
    KERNGEN_TARGET=cpu "$prefix/bin/python" -c "
import os, sys
from tests import doubles
environment = {**doubles.environment(), 'KERNGEN_TEST_TARGETS': 'cuda'}
os.execve(sys.executable, [sys.executable, '-m', 'pytest', '-q', 'tests/conformance', *sys.argv[1:]], environment)
" "$@" || failed=1
    return $failed
}

sycl() {
    [ -e "$prefix/bin/icpx" ] ||
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge dpcpp_linux-64 intel-opencl-rt
    # Activating the environment would also replace the compilers that the other targets use.
    export PATH="$PATH:$prefix/bin" ICPXCFG="$prefix/bin/x86_64-conda-linux-gnu-icpx.cfg"
    export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors" KERNGEN_TEST_ICPX="$prefix/bin/icpx" STRICT=1
    sycl-ls | grep Intel
    "$python" -m pytest -q tests/vendoring tests/kernel/test_bdf.py tests/kernel/test_tolerances.py \
        tests/results/test_failures.py -k sycl "$@"
}

status=0
for part in ${VENDORS:-intel mesa pycuda sycl}; do
    case $part in
        intel | mesa | pycuda | sycl) ;;
        *) echo "VENDORS may name intel, mesa, pycuda and sycl, not $part." >&2 && exit 2 ;;
    esac
    echo "== $part"
    prefix=$PWD/build/vendors/$part
    # Not `part || status=1`, which would turn -e off inside it.
    set +e
    (set -e; "$part" "$@")
    [ $? -eq 0 ] || status=1
    set -e
done
exit $status
