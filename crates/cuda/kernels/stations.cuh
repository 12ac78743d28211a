// Sources and receivers. Each sum is gathered by one thread or in a fixed tree, so results do not
// depend on the order in which threads run.

constexpr int STATION_WIDTH = 8, STATION_QUADS = 3;

// A station's weights, whose depths are widened to whole quads.
struct Station {
    float4 in_z[STATION_QUADS];
    float in_x[STATION_WIDTH], in_y[STATION_WIDTH];
    int x, y, z, unused;
};

// One station's part in one column of cells.
struct Link {
    int station, z;
    float weight;
};

// Stations that drive the field. The columns of the box around them each have a run of links, in
// order of depth.
struct Injection {
    const Station* stations;
    const unsigned* column_starts;
    const Link* links;
    const float* traces;
    int samples;
    int x, y, z, planes, rows, depths, unused;
};

// One level of a wavefield, and the sample of the traces that goes with it: *clock + tick. So one
// recorded graph of launches serves every leg of steps.
struct Level {
    Layout cells;
    float* values;
    const float* courant_squared;
    const int* clock;
    int tick, unused;

    INLINE int sample() const { return __ldg(clock) + tick; }
};

// The force on the quad at depth `z` of a column of the box.
INLINE float4 force_on(const Injection& injection, int column, int z, int sample) {
    float4 force = splat(0.0f);
    const unsigned end = __ldg(injection.column_starts + column + 1);
#pragma unroll 4
    for (unsigned i = __ldg(injection.column_starts + column); i < end; i++) {
        const Link* link = injection.links + i;
        const int station = __ldg(&link->station);
        const unsigned quad = (unsigned)(z - __ldg(&link->z)) / 4;
        if (quad < STATION_QUADS) {
            const float amplitude = __ldg(injection.traces + (Offset)station * injection.samples + sample);
            const float4 weights = __ldg(injection.stations[station].in_z + quad);
            force = force + __ldg(&link->weight) * amplitude * weights;
        }
    }
    return force;
}

#if IS_3D

struct Inject {
    Level level;
    Injection injection;
};

// Adds the stations' force to a level that was just computed. Four threads share a column.
KERNEL(inject, Inject, 4) {
    const Injection& injection = a.injection;
    const int column = blockIdx.x * (THREADS / 4) + threadIdx.x / 4;
    if (column >= injection.planes * injection.rows) return;
    const unsigned first = injection.column_starts[column], end = injection.column_starts[column + 1];
    if (first == end) return;
    const int x = injection.x + column / injection.rows, y = injection.y + column % injection.rows;
    const int bottom = min(injection.links[end - 1].z + 4 * STATION_QUADS, a.level.cells.depths);
    for (int z = injection.links[first].z + threadIdx.x % 4 * 4; z < bottom; z += 16) {
        const Offset cell = a.level.cells.offset(x, y, z);
        const float4 force = force_on(injection, column, z, a.level.sample());
        at4(a.level.values + cell) = at4(a.level.values + cell) + read4(a.level.courant_squared + cell) * force;
    }
}

#endif

struct Record {
    Level level;
    const Station* stations;
    float* traces;
    int count, samples;
};

// Records one sample at each station. Each plane of a footprint has a thread.
KERNEL(record, Record, 4) {
    const int index = blockIdx.x * (THREADS / STATION_WIDTH) + threadIdx.x / STATION_WIDTH;
    const int plane = threadIdx.x % STATION_WIDTH;
    const Station& station = a.stations[min(index, a.count - 1)];
    float4 sums = splat(0.0f);
#pragma unroll
    for (int quad = 0; quad < STATION_QUADS; quad++) {
        const int z = station.z + 4 * quad;
        if (z >= a.level.cells.depths) break;
        const float* first = a.level.values + a.level.cells.offset(station.x + plane, station.y, z);
        float4 across = splat(0.0f);
#pragma unroll
        for (int row = 0; row < (IS_3D ? STATION_WIDTH : 1); row++) {
            across = across + station.in_y[row] * read4(first + row * a.level.cells.pitch);
        }
        sums = sums + station.in_z[quad] * across;
    }
    float sum = station.in_x[plane] * (sums.x + sums.y + sums.z + sums.w);
#pragma unroll
    for (int distance = 1; distance < STATION_WIDTH; distance *= 2) {
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    }
    if (plane == 0 && index < a.count) a.traces[(Offset)index * a.samples + a.level.sample()] = sum;
}
