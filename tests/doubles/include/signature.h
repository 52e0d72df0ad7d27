// How a kernel built for the host describes itself to a double.
#pragma once

struct Parameter {
    enum Kind { VALUE, BUFFER, REFERENCE, POSITION } kind;
    unsigned size, alignment;
};

// The operations that threads counted; and what they cost, with every thread of a warp waiting for its busiest.
struct Work { long useful, lockstep; };

struct Signature {
    int count;
    const Parameter *parameters;
    // Runs the whole grid. Each of `arguments` points at a value, or at the address of a buffer.
    void (*run)(const void *const *arguments, unsigned blocks, unsigned threads, Work *work);
};
