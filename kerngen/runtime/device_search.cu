/* Lists of indices that are made on the device, so that what they are made from can stay there. CUDA and HIP alike. */

struct Search {
    long long first, end;
    double low, high;
    int length;
};

static __device__ long long item_of(const Search &search) {
    return search.first + (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

/* The places of the values from low to high, in no order. `found` counts them. */
extern "C" __global__ void list_between(Search search, long long *list, const double *values, unsigned long long *found) {
    const long long item = item_of(search);
    if (item < search.end && values[item] >= search.low && values[item] <= search.high) list[atomicAdd(found, 1ull)] = item;
}

/* The places, oldest first, in rings of `length` that have each been written to `writes` times. */
extern "C" __global__ void list_rings(Search search, long long *list, const int *writes) {
    const long long item = item_of(search);
    if (item >= search.end) return;
    const long long ring = item / search.length;
    const int oldest = writes[ring] > search.length ? writes[ring] % search.length : 0;
    list[item] = ring * search.length + (item + oldest) % search.length;
}
