// Runs a kernel of any signature over a grid, on the host. It needs no system header, as the kernels have none.
#pragma once
#include "signature.h"
#include "warp.h"

namespace host_grid {

template <class T> struct Argument {
    static constexpr Parameter parameter() { return {Parameter::VALUE, sizeof(T), alignof(T)}; }
    static T read(const void *from) {
        alignas(T) char copy[sizeof(T)];
        __builtin_memcpy(copy, from, sizeof(T));
        return *(T *)copy;
    }
};

template <class T> struct Argument<T *> {
    static constexpr Parameter parameter() { return {Parameter::BUFFER, sizeof(T *), alignof(T *)}; }
    static T *read(const void *from) { return *(T *const *)from; }
};

#ifdef __METAL_VERSION__
template <class T> struct Argument<const T &> {
    static constexpr Parameter parameter() { return {Parameter::REFERENCE, sizeof(T), alignof(T)}; }
    static const T &read(const void *from) { return **(const T *const *)from; }
};

template <> struct Argument<unsigned> {
    static constexpr Parameter parameter() { return {Parameter::POSITION, 0, 1}; }
    static unsigned read(const void *) { return block_index.x * block_size.x + thread_index.x; }
};
#endif

template <int... I> struct Indices {};
template <int N, int... I> struct CountTo : CountTo<N - 1, N - 1, I...> {};
template <int... I> struct CountTo<0, I...> : Indices<I...> {};

template <class Function, Function *entry> struct Grid;
template <class... A, void (*entry)(A...)> struct Grid<void(A...), entry> {
    template <int... I> static void call(const void *const *arguments, Indices<I...>) {
        entry(Argument<A>::read(arguments[I])...);
    }

    // Backward, so that a kernel which leans on the order of its threads goes wrong.
    static void run(const void *const *arguments, unsigned blocks, unsigned threads, Work *work) {
        Warp own;
        own.memory = (char *)malloc(WIDTH * STACK_BYTES);
        own.body = [](const void *const *given) { call(given, CountTo<sizeof...(A)>()); };
        own.arguments = arguments, warp = &own;
        grid_size = {blocks, 1, 1};
        block_size = {threads, 1, 1};
        for (block_index.x = blocks; block_index.x--;)
            for (int first = (threads - 1) / WIDTH * WIDTH; first >= 0; first -= WIDTH)
                run_warp(first, threads - first < WIDTH ? threads - first : WIDTH, work);
        free(own.memory);
    }

    static Signature signature() {
        static const Parameter parameters[] = {Argument<A>::parameter()...};
        return {sizeof...(A), parameters, run};
    }
};

}  // namespace host_grid

#define DESCRIBE_KERNEL(name) \
    extern "C" __attribute__((visibility("default"))) const Signature signature_##name = \
        host_grid::Grid<decltype(name), name>::signature();
