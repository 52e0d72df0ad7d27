#!/bin/sh
# `make test-vendors`: the suite on Intel's OpenCL CPU runtime, and through a real PyCUDA against the double.
# The first run downloads 1.5 GB into build/vendors. Usage: vendors.sh PYTHON [PYTEST ARGUMENTS]
set -eu
cd "$(dirname "$0")/.."
python=$1
shift
intel=$PWD/build/vendors/intel
pycuda=$PWD/build/vendors/pycuda

[ -e "$intel/lib/libintelocl.so" ] ||
    "$python" -m pip install --quiet --ignore-installed --prefix "$intel" intel-opencl-rt intel-cmplr-lib-rt
[ -e "$pycuda/bin/pytest" ] ||
    micromamba create --yes --quiet --prefix "$pycuda" --channel conda-forge \
        python=3.11 pycuda click hypothesis jinja2 pytest scipy sympy tqdm

status=0

echo "== Intel's OpenCL CPU runtime"
(
    # The wheel's own .icd file names a path that does not exist.
    mkdir -p "$intel/icd"
    echo "$intel/lib/libintelocl.so" > "$intel/icd/intel.icd"
    export OCL_ICD_VENDORS="$intel/icd" KERNGEN_TEST_TARGETS=opencl STRICT=1
    "$python" -c "
from kerngen.runtime.opencl import _usable_devices
platform = _usable_devices()[0].platform
print(platform.name, platform.version)
assert 'Intel' in platform.name" || exit 1
    failed=0
    "$python" -m pytest -q tests/conformance "$@" || failed=1
    echo "== The same, with the scalar kernels that a GPU gets"
    KERNGEN_OPENCL_LANES=1 "$python" -m pytest -q tests/conformance "$@" || failed=1
    exit $failed
) || status=1

echo "== PyCUDA, against the double of the driver"
"$pycuda/bin/python" -m pytest -q tests/runtime/test_launchers.py tests/runtime/test_device_arrays.py -k cuda || status=1
KERNGEN_TARGET=cpu "$pycuda/bin/python" -c "
import os, sys
from tests import doubles
environment = {**doubles.environment(), 'KERNGEN_TEST_TARGETS': 'cuda'}
os.execve(sys.executable, [sys.executable, '-m', 'pytest', '-q', 'tests/conformance', *sys.argv[1:]], environment)
" "$@" || status=1

exit $status
