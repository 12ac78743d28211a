// The codec's transform of one block in shared memory: the CDF 9/7 wavelet by lifting, with each
// line in one thread's registers. A block is 16³ cells, or 64² in 2-D.

constexpr int SIDE = IS_3D ? 16 : 64, LEVELS = IS_3D ? 2 : 3;
// Cells for each thread, and coefficients in a group.
constexpr int EACH = 16;
static_assert(THREADS * EACH == 4096, "a thread for each group");

// Odd rows keep the threads of a warp in different banks, along whichever axis they work.
constexpr int TILE_ROW = SIDE + 1, TILE_PLANE = IS_3D ? SIDE * TILE_ROW : TILE_ROW;
constexpr int TILE_FLOATS = SIDE * TILE_PLANE;

// Adds to every other sample of a level its two neighbours, which are mirrored at the ends.
template <int STRIDE, int FIRST> INLINE void lift(float* line, float weight) {
#pragma unroll
    for (int i = FIRST; i < SIDE; i += 2 * STRIDE) {
        const int before = i > 0 ? i - STRIDE : STRIDE;
        const int after = i + STRIDE < SIDE ? i + STRIDE : i - STRIDE;
        line[i] += weight * (line[before] + line[after]);
    }
}

template <bool FORWARD, int LEVEL> INLINE void lift_from(float* line) {
    if constexpr (LEVEL < LEVELS) {
        constexpr int STRIDE = 1 << LEVEL;
        constexpr float ALPHA = -1.5861343f, BETA = -0.052980117f;
        constexpr float GAMMA = 0.8829111f, DELTA = 0.44350687f;
        if (FORWARD) {
            lift<STRIDE, STRIDE>(line, ALPHA), lift<STRIDE, 0>(line, BETA);
            lift<STRIDE, STRIDE>(line, GAMMA), lift<STRIDE, 0>(line, DELTA);
        }
        lift_from<FORWARD, LEVEL + 1>(line);
        if (!FORWARD) {
            lift<STRIDE, 0>(line, -DELTA), lift<STRIDE, STRIDE>(line, -GAMMA);
            lift<STRIDE, 0>(line, -BETA), lift<STRIDE, STRIDE>(line, -ALPHA);
        }
    }
}

// The level that leaves sample `i` of a line as a detail, or LEVELS if none does.
INLINE int level_of(int i) { return i % 2 ? 0 : i % 4 ? 1 : i % 8 ? 2 : LEVELS; }

// Where it belongs when bands are in order, with the coarsest first.
INLINE int place_of(int i) {
    const int level = level_of(i);
    return level == LEVELS ? i >> LEVELS : (SIDE >> (level + 1)) + (i >> (level + 1));
}

// What makes the transform nearly orthonormal.
INLINE float gain_of(int i, bool forward) {
    constexpr double GAIN = 1.149604398860241;
    const int level = level_of(i), power = level == LEVELS ? LEVELS : level - 1;
    const double gain = power < 0    ? 1.0 / GAIN
                        : power == 0 ? 1.0
                        : power == 1 ? GAIN
                        : power == 2 ? GAIN * GAIN
                                     : GAIN * GAIN * GAIN;
    return (float)(forward ? gain : 1.0 / gain);
}

template <bool FORWARD, int STRIDE> INLINE void transform_line(float* first) {
    float line[SIDE];
#pragma unroll
    for (int i = 0; i < SIDE; i++) {
        line[i] = FORWARD ? first[i * STRIDE] : gain_of(i, false) * first[place_of(i) * STRIDE];
    }
    lift_from<FORWARD, 0>(line);
#pragma unroll
    for (int i = 0; i < SIDE; i++) {
        first[(FORWARD ? place_of(i) : i) * STRIDE] = FORWARD ? gain_of(i, true) * line[i] : line[i];
    }
}

// In place, with a barrier before and after.
template <bool FORWARD> INLINE void transform(float* tile) {
    const int slow = threadIdx.x / SIDE, fast = threadIdx.x % SIDE;
    const bool has_line = IS_3D || slow == 0;
    __syncthreads();
    if (has_line) transform_line<FORWARD, TILE_PLANE>(tile + slow * TILE_ROW + fast);
    __syncthreads();
    if (IS_3D) {
        transform_line<FORWARD, TILE_ROW>(tile + slow * TILE_PLANE + fast);
        __syncthreads();
    }
    if (has_line) transform_line<FORWARD, 1>(tile + threadIdx.x * TILE_ROW);
    __syncthreads();
}

// Where coefficient `n` of this thread's group lies in the tile.
INLINE int in_group(int n) {
    const int group = threadIdx.x;
    if (!IS_3D) return (group % 16 * 4 + n % 4) * TILE_ROW + group / 16 * 4 + n / 4;
    const int x = group / 32 * 2 + n / 8, z = group / 4 % 8 * 2 + n / 4 % 2;
    return x * TILE_PLANE + (group % 4 * 4 + n % 4) * TILE_ROW + z;
}
