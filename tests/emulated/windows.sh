#!/usr/bin/env bash
# `make test-windows`: the smoke test in conda-forge's Windows Python under Wine, with the Windows ziglang wheel.
# It needs an x86-64 Debian and micromamba. The first run takes many minutes, while Zig builds its C runtime.
# Usage: windows.sh PYTHON
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1
root=$PWD/build/emulated/windows
source tests/emulated/common.sh
unset KERNGEN_CXX KERNGEN_SIMD KERNGEN_CACHE_DIR

need wine wine64 gcc-mingw-w64-x86-64-win32
[ -e "$root/python/python.exe" ] ||
    micromamba create --yes --quiet --prefix "$root/python" --channel conda-forge --platform win-64 python=3.11
# pip goes by the host's system in choosing dependencies, and so would leave out colorama.
wheels "$root/python/Lib/site-packages" --platform win_amd64 ".[ziglang]" colorama

zig=$root/python/Lib/site-packages/ziglang
if [ tests/emulated/ntfix.c -nt "$zig/ntfix.dll" ]; then
    # See ntfix.c. One name changes in zig.exe's table of imports, and nothing of the compiler.
    LC_ALL=C sed -i 's/ntdll\.dll/ntfix.dll/' "$zig/zig.exe"
    x86_64-w64-mingw32-objdump -p "$zig/zig.exe" | awk '
        BEGIN { print "EXPORTS" }
        /DLL Name:/ { wanted = $3 == "ntfix.dll" }
        wanted && $NF ~ /^(Ldr|Nt|Rtl)/ { print $NF ($NF ~ /^Nt(Lock|Unlock|SetInformation|QueryAttributes)File$/ ? "" : " = ntdll." $NF) }
    ' >"$root/ntfix.def"
    x86_64-w64-mingw32-gcc -shared tests/emulated/ntfix.c "$root/ntfix.def" -o "$zig/ntfix.dll"
fi
record

export WINEPREFIX=$root/wine WINEDEBUG=-all KERNGEN_CACHE_DIR=Z:$root/kernels PYTHONPATH=Z:$PWD
# Microsoft's own C runtime, which comes with this Python: Wine's lacks functions that NumPy calls.
export WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe="
wine winecfg -v win10 2>"$root/wine.log"
# Under Wine, Python cannot start with a file as a standard stream.
windows() { true | wine "$root/python/python.exe" "$@" 2>&1 | cat; }
compare "win32 AMD64" windows
