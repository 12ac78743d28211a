// One time step: p[n+1] = 2 p[n] − p[n−1] + c (S p[n] + f[n]), written over p[n−1]. S is the
// equation's spatial term. A block has a tile of cells, and a thread a quad of each of its planes.

struct Step {
    Level next;
    Cpml layers[3];
    Injection injection;
    const float* now;
    // For each depth, the weight of the derivatives in x and y; and a row on, the potential that a
    // changing depth step adds.
    const float* depth_weights;
    // The depths and the tiles to compute, from find_spans.
    const int2* spans;
    const int* stamps;
    int tile_planes;
    // The share of the spatial term that this field takes.
    float share;
};

constexpr int TILE_QUADS = TILE_DEPTHS / 4;

INLINE bool is_idle(const Step& a) { return __ldg(a.stamps + blockIdx.x) != __ldg(a.next.clock); }

// The equation's coefficients follow c, each in an array of the same layout.
INLINE float4 term_at(const Step& a, Offset cell, float4 laplacian, float4 centre) {
    const Level& next = a.next;
    const Offset stride = next.cells.planes * next.cells.plane();
    return a.share * spatial_term(laplacian, centre, next.courant_squared + stride + cell, stride);
}

#if IS_3D

// The block marches along x. Planes of p[n], with their halos in y and z, pass through a ring in
// shared memory, from AHEAD planes before the stencil first needs them until they are its centre;
// then each thread keeps its own quad in registers. Neighbouring tiles thus ask for a halo and for
// the cells under it at the same time, and device memory serves it once.

constexpr int RING = RADIUS + 1 + AHEAD, RING_ROW = TILE_QUADS + 2;
constexpr int RING_PLANE = (TILE_ROWS + 2 * RADIUS) * RING_ROW;
// p[n−1] and c wait in a shorter ring, where no thread reads another's.
constexpr int QUEUE = AHEAD + 1;

static_assert(TILE_ROWS * TILE_QUADS == THREADS, "a thread for each quad");
static_assert(SHARED_BYTES == 16 * (RING * RING_PLANE + QUEUE * 2 * THREADS), "both rings");

INLINE int wrapped(int slot, int slots) { return slot < slots ? slot : slot - slots; }

// A thread's quad of each plane that passes through the ring.
struct Fetch {
    int in_ring, in_plane;
    bool exists;

    INLINE Fetch(const Layout& cells, int first_y, int first_z, int row, int quad) {
        const int y = first_y + row, z = first_z + 4 * quad;
        in_ring = (row + RADIUS) * RING_ROW + quad + 1;
        exists = y >= 0 && y < cells.rows && z >= 0 && z < cells.depths;
        in_plane = exists ? y * cells.pitch + z : 0;
    }
};

KERNEL(step, Step, 2) {
    if (is_idle(a)) return;
    const Layout& cells = a.next.cells;
    const unsigned tiles_in_z = (cells.depths + TILE_DEPTHS - 1) / TILE_DEPTHS;
    const unsigned tiles_in_y = (cells.rows + TILE_ROWS - 1) / TILE_ROWS;
    const int first_z = blockIdx.x % tiles_in_z * TILE_DEPTHS;
    const int first_y = blockIdx.x / tiles_in_z % tiles_in_y * TILE_ROWS;
    const int first_x = blockIdx.x / tiles_in_z / tiles_in_y * a.tile_planes;
    const int end_x = min(first_x + a.tile_planes, cells.planes);
    const int row = threadIdx.x / TILE_QUADS, quad = threadIdx.x % TILE_QUADS;
    const int y = first_y + row, z = first_z + 4 * quad;

    // The first threads also fetch the halo's rows, and the next ones the two ends of each row.
    const int end = (int)threadIdx.x - 2 * RADIUS * TILE_QUADS;
    const bool fetches_halo = end < 2 * TILE_ROWS;
    const Fetch own(cells, first_y, first_z, row, quad);
    const Fetch halo(cells, first_y, first_z,
                     end >= 0 ? end / 2 : row - RADIUS + (row < RADIUS ? 0 : TILE_ROWS),
                     end >= 0 ? (end % 2 ? TILE_QUADS : -1) : quad);

    float4* const ring = dynamic_shared();
    float4* const queue = ring + RING * RING_PLANE + threadIdx.x;
    const auto fetch_now = [&](int x, int slot) {
        if (x >= end_x + RADIUS) return;
        const float* plane = a.now + min(x, cells.planes - 1) * cells.plane();
        float4* to = ring + slot * RING_PLANE;
        copy_async(to + own.in_ring, plane + own.in_plane, own.exists && x < cells.planes);
        if (fetches_halo && x < end_x) {
            copy_async(to + halo.in_ring, plane + halo.in_plane, halo.exists);
        }
    };
    const auto fetch_others = [&](int x, int slot) {
        if (x >= end_x || !own.exists) return;
        const Offset cell = x * cells.plane() + own.in_plane;
        copy_async(queue + 2 * slot * THREADS, a.next.values + cell, true);
        copy_async(queue + (2 * slot + 1) * THREADS, a.next.courant_squared + cell, true);
    };

#pragma unroll
    for (int i = 0; i < RADIUS + AHEAD; i++) {
        fetch_now(first_x + i, i);
        if (i >= RADIUS) {
            fetch_others(first_x + i - RADIUS, i - RADIUS);
            commit_copies();
        }
    }
    float4 in_x[LINE];
#pragma unroll
    for (int i = 0; i < RADIUS; i++) {
        const int x = first_x - RADIUS + i;
        in_x[i] = own.exists && x >= 0 ? read4(a.now + x * cells.plane() + own.in_plane) : splat(0.0f);
    }

    const float4 lateral_weight = own.exists ? read4(a.depth_weights + z) : splat(0.0f);
    const float4 potential = own.exists ? read4(a.depth_weights + cells.pitch + z) : splat(0.0f);
    int slot = 0, queue_slot = 0;
#pragma unroll 1
    for (int x = first_x; x < end_x; x++) {
        const bool computes = own.exists && is_in_span(cells, a.spans, x, y, z);
        await_copies<AHEAD - 1>();
        // Everyone's copies for this plane are in, and everyone is done with the plane before it.
        __syncthreads();
        fetch_now(x + RADIUS + AHEAD, wrapped(slot + RADIUS + AHEAD, RING));
        fetch_others(x + AHEAD, wrapped(queue_slot + AHEAD, QUEUE));
        commit_copies();

        in_x[RADIUS] = ring[slot * RING_PLANE + own.in_ring];
        if (computes) {
#pragma unroll
            for (int i = 1; i <= RADIUS; i++) {
                in_x[RADIUS + i] = ring[wrapped(slot + i, RING) * RING_PLANE + own.in_ring];
            }
            const float4 centre = in_x[RADIUS];
            const float4* here = ring + slot * RING_PLANE + own.in_ring;
            float4 laplacian = term_in_x(cells, a.layers[0], x, y, z, in_x);
            float4 in_y[LINE];
#pragma unroll
            for (int i = 0; i < LINE; i++) in_y[i] = i == RADIUS ? centre : here[(i - RADIUS) * RING_ROW];
            laplacian = laplacian + term_in_y(cells, a.layers[1], x, y, z, in_y);
            laplacian = lateral_weight * laplacian - potential * centre;
            laplacian = laplacian + term_in_z(cells, a.layers[2], x, y, z, here[-1], centre, here[1]);

            const float4* others = queue + 2 * queue_slot * THREADS;
            const Offset cell = x * cells.plane() + own.in_plane;
            at4(a.next.values + cell) =
                centre + centre - others[0] + others[THREADS] * term_at(a, cell, laplacian, centre);
        }
#pragma unroll
        for (int i = 0; i < RADIUS; i++) in_x[i] = in_x[i + 1];
        slot = wrapped(slot + 1, RING), queue_slot = wrapped(queue_slot + 1, QUEUE);
    }
}

#else

// A 2-D field fits in the GPU's cache, and a step takes microseconds, so latency is what counts:
// each thread has one quad, and the stations inject in the same launch.
KERNEL(step, Step, 2) {
    if (is_idle(a)) return;
    const Layout& cells = a.next.cells;
    const unsigned tiles_in_z = (cells.depths + TILE_DEPTHS - 1) / TILE_DEPTHS;
    const int x = blockIdx.x / tiles_in_z * a.tile_planes + threadIdx.x / TILE_QUADS;
    const int z = blockIdx.x % tiles_in_z * TILE_DEPTHS + threadIdx.x % TILE_QUADS * 4;
    if (x >= cells.planes || z >= cells.depths || !is_in_span(cells, a.spans, x, 0, z)) return;

    const Offset cell = cells.offset(x, 0, z);
    const float* here = a.now + cell;
    float4 in_x[LINE];
#pragma unroll
    for (int i = -RADIUS; i <= RADIUS; i++) {
        const bool exists = x + i >= 0 && x + i < cells.planes;
        in_x[RADIUS + i] = exists ? read4(here + i * cells.pitch) : splat(0.0f);
    }
    const float4 centre = in_x[RADIUS], above = z > 0 ? read4(here - 4) : splat(0.0f);
    const float4 below = z + 4 < cells.depths ? read4(here + 4) : splat(0.0f);
    const float4 before = at4(a.next.values + cell), courant_squared = read4(a.next.courant_squared + cell);

    float4 sum = read4(a.depth_weights + z) * term_in_x(cells, a.layers[0], x, 0, z, in_x);
    sum = sum - read4(a.depth_weights + cells.pitch + z) * centre;
    sum = sum + term_in_z(cells, a.layers[2], x, 0, z, above, centre, below);
    sum = term_at(a, cell, sum, centre);
    const Injection& injection = a.injection;
    if ((unsigned)(x - injection.x) < injection.planes && (unsigned)(z - injection.z) < injection.depths) {
        sum = sum + force_on(injection, x - injection.x, z, a.next.sample());
    }
    at4(a.next.values + cell) = centre + centre - before + courant_squared * sum;
}

#endif
