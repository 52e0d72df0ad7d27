/* What inputs/times.py does with spans and save times, for those that are on the device. CUDA and HIP alike. */

/* A step is the distance between two members' numbers: 0 if they share them. */
struct Times {
    long long first, end, start_step, end_step, save_step, saves;
    double longest;           /* span */
    double tiny, too_short;   /* a span between these fractions of its ends cannot be resolved */
    double slack;             /* the fraction by which a save time may lie outside */
};

static __device__ long long item_of(const Times &times) {
    return times.first + (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

/* Sets `unsound` to a member whose times must be refused, if there is one. */
extern "C" __global__ void find_unsound(Times times, long long *unsound, const double *starts, const double *ends,
                                        const double *saves) {
    const long long member = item_of(times);
    if (member >= times.end) return;
    const double t0 = starts[member * times.start_step], t1 = ends[member * times.end_step];
    const double length = fabs(t1 - t0), scale = fmax(fabs(t0), fabs(t1));
    bool sound = !isinf(scale) && !(length > times.longest) && !(length > times.tiny * scale && length < times.too_short * scale);
    saves += member * times.save_step;
    for (long long k = 0; k < times.saves && length == length; k++) {
        if (saves[k] < fmin(t0, t1) - times.slack * scale || saves[k] > fmax(t0, t1) + times.slack * scale) sound = false;
        if (k && ((saves[k] < saves[k - 1] && t1 > t0) || (saves[k] > saves[k - 1] && t1 < t0))) sound = false;
    }
    if (!sound) *unsound = member;
}

/* A row of `points` for each member. */
extern "C" __global__ void even_points(Times times, double *points, const double *starts, const double *ends) {
    const long long item = item_of(times), member = item / times.saves, k = item % times.saves;
    if (item >= times.end) return;
    const double t0 = starts[member * times.start_step], t1 = ends[member * times.end_step];
    points[item] = k == times.saves - 1 ? t1 : (double)k * ((t1 - t0) / (double)(times.saves - 1)) + t0;
}
