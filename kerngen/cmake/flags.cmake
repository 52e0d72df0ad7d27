# The flags of a model's own source. They follow the project's on the command line, and so overrule them.

# Sets `flags` and any `link_flags`, for a source in `language` that is written for `vendor`. `arch` may be empty.
function(_kerngen_flags language vendor simd arch)
  set(id "${CMAKE_${language}_COMPILER_ID}")
  if(language STREQUAL "CUDA" AND id STREQUAL "NVIDIA")
    set(flags -O2 --fmad=false --ftz=false --prec-div=true --prec-sqrt=true)
    if(MSVC)
      list(APPEND flags -Xcompiler=/fp:precise)
    else()
      list(APPEND flags -Xcompiler=-fno-fast-math,-ffp-contract=off)
    endif()
    set(flags "${flags}" PARENT_SCOPE)
    return()
  endif()

  # Clang and its kin warn when one floating-point flag overrules another, under a name that has changed.
  set(overruling -Wno-unknown-warning-option -Wno-overriding-option -Wno-overriding-t-option)
  if(id STREQUAL "MSVC" OR CMAKE_${language}_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
    if(simd OR arch OR NOT id STREQUAL "MSVC")
      _kerngen_refuse("With MSVC's command line it knows only MSVC itself, without SIMD or ARCH. Use GCC or clang.")
    endif()
    # Debug builds have /RTC1, which forbids /O2.
    set(flags /fp:precise "$<$<NOT:$<CONFIG:Debug,>>:/O2>" PARENT_SCOPE)
    return()
  elseif(vendor STREQUAL "sycl")
    # The source turns contraction off itself. The device's compiler takes these from the link line.
    set(link_flags -fsycl -fp-model=precise -foffload-fp32-prec-div -foffload-fp32-prec-sqrt)
    set(link_flags "${link_flags}" PARENT_SCOPE)
    set(flags -O2 -std=c++17 ${link_flags} ${overruling})
  elseif(id STREQUAL "IntelLLVM")
    set(flags -O2 -fp-model=precise -ffp-contract=off ${overruling})
  elseif(id STREQUAL "GNU")
    set(flags -O2 -fno-fast-math -ffp-contract=off)
  elseif(id MATCHES "Clang$")
    set(flags -O2 -fno-fast-math -ffp-contract=off ${overruling})
  else()
    _kerngen_refuse("It does not know how to keep the ${language} compiler '${id}' from fast math. "
                    "Use GCC, clang, Intel's icx or MSVC for ${language}.")
  endif()
  # At link time, code would be compiled again with the project's flags.
  list(APPEND flags -fno-lto)

  if(language STREQUAL "C")
    list(APPEND flags -std=c99)
  elseif(language STREQUAL "OBJC")
    list(APPEND flags -fobjc-arc)
  endif()

  if(simd)
    # Those of _FLAGS and _tuning in runtime/compiler.py that the source cannot set for itself.
    list(APPEND flags -std=c++17 -fno-math-errno -fno-exceptions -fno-rtti -fwrapv)
    if(id STREQUAL "GNU")
      set(oldest 12)
      list(APPEND flags
        --param=sra-max-scalarization-size-Ospeed=65536 --param=max-completely-peeled-insns=100000)
    else()
      set(oldest 14)
      list(APPEND flags -mllvm -enable-misched=false)
    endif()
    if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest)
      _kerngen_refuse("SIMD needs GCC 12 or clang 14, or later, and this is ${id} ${CMAKE_CXX_COMPILER_VERSION}.")
    endif()
  endif()

  # On other processors the kernel uses only what the compiler assumes anyway, and -march=native may be unknown.
  if(arch AND (NOT arch STREQUAL "native" OR CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$"))
    list(APPEND flags "-march=${arch}")
  endif()
  if((simd OR arch) AND id STREQUAL "GNU" AND WIN32 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    # It spills AVX registers to a stack that it has not aligned (GCC bug 54412).
    list(APPEND flags -Wa,-muse-unaligned-vector-move)
  endif()
  set(flags "${flags}" PARENT_SCOPE)
endfunction()
