// Kirchhoff summation of a group of traces, in three launches: times on the lattice's nodes,
// weights and levels there, and the sum, which interpolates all three to the image.
//
// The formulas are those of the `kirchhoff` crate's weights.rs and cpu/nodes.rs. SOLID is 1 in 3-D;
// WEIGHTED is 0 for a raw image. Every array has z fastest, and a warp runs down z.

// A table's part in a station's times. It holds every depth of a box of the lattice.
struct Share {
    const float* values;
    int x, y, rows;
    float weight;
};

// Positions count from the lattice's first node.
struct Station {
    Share tables[8];
    float x, y, z, velocity;
    float below_datum, rms_above;
    int count, unused;
};

struct Trace {
    Station stations[2];
    // Where its nodes are in the group's arrays, and its copies in the chunk's samples.
    Offset nodes, copies;
    // Its box of nodes, and the image's columns that it reaches.
    int node_x, node_y, planes, rows;
    int x, x_end, y, y_end;
    int length, unused;
    float sample_at_zero, samples_per_s;
};

struct Taper {
    float zero_at, rate;

    INLINE float at(float value) const {
        const float progress = fminf(fmaxf((value - zero_at) * rate, 0.0f), 1.0f);
        return progress * progress * (3.0f - 2.0f * progress);
    }
};

struct Group {
    const Trace* traces;
    const float* copies;
    // On the whole lattice; null in a depth migration.
    const float* rms;
    // Likewise; null unless the model is anisotropic.
    const float* eta;
    // For each node of each trace: its place in a copy, its two times, its weight and level.
    float* samples;
    float2* times;
    float2* weights;
    float* image;
    int count, blocks_a_trace;
    // The lattice. A trace has `depths` nodes from `node_z`; the top one of all is at `top`.
    int lattice_rows, lattice_depths, node_z, depths;
    int first[3], strides[3];
    float steps[3], top;
    // The image's box, and the cells of the lattice and patches of a cell that cover it.
    int start[3], shape[3];
    int cell[2], patches[2], patches_a_cell[2];
    Taper aperture, dip, stretch;
    float near, aliasing[3];
    int levels;
};

// Gives each node of each trace a thread. Null for a thread left over.
INLINE const Trace* locate_node(const Group& a, int& node, int& i, int& j, int& k) {
    const Trace* trace = a.traces + blockIdx.x / a.blocks_a_trace;
    node = blockIdx.x % a.blocks_a_trace * THREADS + threadIdx.x;
    i = node / (trace->rows * a.depths), j = node / a.depths % trace->rows, k = node % a.depths;
    return i < trace->planes ? trace : nullptr;
}

INLINE float rms_at(const Group& a, int x, int y, int z) {
    return __ldg(a.rms + ((Offset)x * a.lattice_rows + y) * a.lattice_depths + z);
}

INLINE float time_from(const Group& a, const Station& station, int x, int y, int z) {
    const float along = x * a.steps[0] - station.x, across = y * a.steps[1] - station.y;
    const float flat = along * along + across * across;
    if (a.rms) {
        const float rms = rms_at(a, x, y, z), whole = rms * rms;
        const float down = 0.5f * (a.top + z * a.steps[2]) - station.below_datum;
        const float above =
            station.below_datum / fmaxf(down, 0.25f * fabsf(station.below_datum) + 1e-6f);
        const float squared = whole + (whole - station.rms_above * station.rms_above) * above;
        const float aside = flat / fmaxf(squared, 0.25f * whole);
        if (!a.eta) return sqrtf(down * down + aside);
        const float eta = __ldg(a.eta + ((Offset)x * a.lattice_rows + y) * a.lattice_depths + z);
        const float across = aside / (1.0f + 2.0f * eta), ellipse = down * down + across;
        const float root = sqrtf(ellipse * ellipse + 16.0f * eta * (1.0f + eta) * down * down * across);
        return sqrtf(((3.0f + 4.0f * eta) * ellipse + root) / (4.0f * (1.0f + eta)));
    }
    float slowness = 0.0f;
    for (int table = 0; table < station.count; table++) {
        const Share& share = station.tables[table];
        const Offset column = (Offset)(x - share.x) * share.rows + y - share.y;
        slowness += share.weight * __ldg(share.values + column * a.lattice_depths + z);
    }
    const float down = z * a.steps[2] - station.z;
    return slowness * sqrtf(flat + down * down);
}

KERNEL(time_nodes, Group, 4) {
    int node, i, j, k;
    const Trace* trace = locate_node(a, node, i, j, k);
    if (!trace) return;
    const int x = trace->node_x + i, y = trace->node_y + j, z = a.node_z + k;
    const float down = time_from(a, trace->stations[0], x, y, z);
    const float up = time_from(a, trace->stations[1], x, y, z);
    a.samples[trace->nodes + node] = trace->sample_at_zero + (down + up) * trace->samples_per_s;
    if (WEIGHTED) a.times[trace->nodes + node] = make_float2(down, up);
}

// The slownesses of both rays along one axis.
INLINE float2 difference(const float2* here, int stride, float per_step) {
    const float2 before = __ldg(here - stride), after = __ldg(here + stride);
    return make_float2((after.x - before.x) * per_step, (after.y - before.y) * per_step);
}

INLINE float cosine(float flat, float velocity) {
    return sqrtf(fmaxf(1.0f - flat * (velocity * velocity), 0.0f));
}

// Leaves out the faces of a trace's box, which the sum never reads.
KERNEL(weigh_nodes, Group, 4) {
    int node, i, j, k;
    const Trace* trace = locate_node(a, node, i, j, k);
    if (!trace || i == 0 || i == trace->planes - 1 || k == 0 || k == a.depths - 1) return;
    if (SOLID && (j == 0 || j == trace->rows - 1)) return;
    const float2* here = a.times + trace->nodes + node;
    float per_depth = 0.5f / a.steps[2];
    if (a.rms) per_depth *= 2.0f / rms_at(a, trace->node_x + i, trace->node_y + j, a.node_z + k);
    const float2 px = difference(here, trace->rows * a.depths, 0.5f / a.steps[0]);
    const float2 py = SOLID ? difference(here, a.depths, 0.5f / a.steps[1]) : make_float2(0, 0);
    const float2 pz = difference(here, 1, per_depth);

    const float x = px.x + px.y, y = py.x + py.y, z = pz.x + pz.y;
    const float source_flat = px.x * px.x + py.x * py.x, receiver_flat = px.y * px.y + py.y * py.y;
    const float both = x * x + y * y + z * z + 1e-20f;
    const float apart = 2.0f * (source_flat + pz.x * pz.x + receiver_flat + pz.y * pz.y) + 1e-20f;
    const float limits = a.dip.at(z * fabsf(z) / both) * a.stretch.at(both / apart);

    const float2 times = __ldg(here);
    const float down = times.x + a.near, up = times.y + a.near;
    const float oblique = cosine(source_flat, trace->stations[0].velocity) * up +
                          cosine(receiver_flat, trace->stations[1].velocity) * down;
    const float weight = SOLID ? oblique * (down + up) / (down * up) : oblique / sqrtf(down * up);
    const float sideways = fmaxf(fabsf(x) * a.aliasing[0], fabsf(y) * a.aliasing[1]);
    const float too_wide = fmaxf(sideways, fabsf(z) * a.aliasing[2]);
    const float level = (__float_as_int(fmaxf(too_wide, 1.0f)) - 0x3f800000) * (1.0f / (1 << 22));
    a.weights[trace->nodes + node] = make_float2(limits * weight, level);
}

// Lagrange's cubic, a fraction of the way from the second of four nodes to the third.
INLINE float4 cubic(float fraction) {
    const float a = fraction + 1.0f, b = fraction, c = fraction - 1.0f, d = fraction - 2.0f;
    return make_float4(-b * c * d / 6.0f, a * c * d / 2.0f, -a * b * d / 2.0f, a * b * c / 6.0f);
}

INLINE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

INLINE float down_column(const float* nodes, float4 taps) {
    return dot(make_float4(__ldg(nodes), __ldg(nodes + 1), __ldg(nodes + 2), __ldg(nodes + 3)), taps);
}

INLINE float2 between(float2 from, float2 to, float fraction) {
    return make_float2(from.x + (to.x - from.x) * fraction, from.y + (to.y - from.y) * fraction);
}

INLINE float2 down_column(const float2* nodes, float fraction) {
    return between(__ldg(nodes), __ldg(nodes + 1), fraction);
}

INLINE float value_at(const float* sample, float fraction) {
    const float here = __ldg(sample);
    return here + (__ldg(sample + 1) - here) * fraction;
}

// A trace's weight at a column, from 0 outside its aperture.
INLINE float fade(const Group& a, int axis, int at, int first, int end, float source, float receiver) {
    if (at < first || at >= end) return 0.0f;
    if (!WEIGHTED) return 1.0f;
    const float position = (a.first[axis] * a.strides[axis] + at) * (a.steps[axis] / a.strides[axis]);
    return a.aperture.at(fmaxf(fminf(source, receiver) - position, position - fmaxf(source, receiver)));
}

#define PATCH_ROWS (SOLID ? PATCH : 1)

// A thread has one depth of a patch of columns within one cell of the lattice, so the patch shares
// its nodes, and keeps its sums in registers while the group's traces pass.
KERNEL(sum_traces, Group, SOLID ? 1 : 3) {
    const Offset item = (Offset)blockIdx.x * THREADS + threadIdx.x;
    const int depth = item % a.shape[2], z = a.start[2] + depth;
    const int patch_x = item / a.shape[2] / a.patches[1], patch_y = item / a.shape[2] % a.patches[1];
    if (patch_x >= a.patches[0]) return;
    const int cell_x = a.cell[0] + patch_x / a.patches_a_cell[0];
    const int cell_y = a.cell[1] + patch_y / a.patches_a_cell[1];
    const int into_x = patch_x % a.patches_a_cell[0] * PATCH, into_y = patch_y % a.patches_a_cell[1] * PATCH;
    const int x = cell_x * a.strides[0] + into_x, y = cell_y * a.strides[1] + into_y;
    const int x_end = x + min(PATCH, a.strides[0] - into_x), y_end = y + min(PATCH, a.strides[1] - into_y);

    const float part_z = (float)(z % a.strides[2]) / a.strides[2];
    const float4 taps_z = cubic(part_z);
    const int k = a.first[2] + z / a.strides[2] - 1 - a.node_z;
    float parts_x[PATCH], parts_y[PATCH];
    float4 taps_x[PATCH], taps_y[PATCH];
#pragma unroll
    for (int n = 0; n < PATCH; n++) {
        parts_x[n] = (float)(into_x + n) / a.strides[0], taps_x[n] = cubic(parts_x[n]);
        parts_y[n] = (float)(into_y + n) / a.strides[1], taps_y[n] = cubic(parts_y[n]);
    }

    float sums[PATCH_ROWS][PATCH] = {};
    for (const Trace* trace = a.traces; trace < a.traces + a.count; trace++) {
        const int from_x = max(x, trace->x), to_x = min(x_end, trace->x_end);
        const int from_y = max(y, trace->y), to_y = min(y_end, trace->y_end);
        if (from_x >= to_x || from_y >= to_y) continue;
        const int plane = trace->rows * a.depths, row = SOLID ? a.depths : 0;
        const int i = a.first[0] + cell_x - 1 - trace->node_x;
        const int j = a.first[1] + cell_y - 1 - trace->node_y;
        const Offset corner = trace->nodes + i * plane + j * row + k;

        // Along y and along x at this depth: four lines of four places, two of two weights.
        float4 lines[4];
#pragma unroll
        for (int n = 0; n < 4; n++) {
            const float* nodes = a.samples + corner + n * plane;
            lines[n] = splat(down_column(nodes, taps_z));
            if (SOLID) {
                lines[n].y = down_column(nodes + row, taps_z);
                lines[n].z = down_column(nodes + 2 * row, taps_z);
                lines[n].w = down_column(nodes + 3 * row, taps_z);
            }
        }
        float2 corners[2][2] = {};
        if (WEIGHTED) {
            float strongest = 0.0f;
#pragma unroll
            for (int n = 0; n < 2; n++) {
                const float2* nodes = a.weights + corner + (n + 1) * plane + row + 1;
                corners[n][0] = down_column(nodes, part_z);
                corners[n][1] = SOLID ? down_column(nodes + row, part_z) : corners[n][0];
                strongest = fmaxf(strongest, fmaxf(corners[n][0].x, corners[n][1].x));
            }
            if (strongest == 0.0f) continue;
        }

        const Station &source = trace->stations[0], &receiver = trace->stations[1];
        const float* copies = a.copies + trace->copies;
        const int length = trace->length;
        float fades[PATCH];
#pragma unroll
        for (int n = 0; n < PATCH; n++) fades[n] = fade(a, 0, x + n, from_x, to_x, source.x, receiver.x);
#pragma unroll
        for (int m = 0; m < PATCH_ROWS; m++) {
            const float row_fade = SOLID ? fade(a, 1, y + m, from_y, to_y, source.y, receiver.y) : 1.0f;
            if (row_fade == 0.0f) continue;
            const float4 taps = taps_y[m];
            const float4 line =
                SOLID ? make_float4(dot(lines[0], taps), dot(lines[1], taps), dot(lines[2], taps), dot(lines[3], taps))
                      : make_float4(lines[0].x, lines[1].x, lines[2].x, lines[3].x);
            const float2 near = SOLID ? between(corners[0][0], corners[0][1], parts_y[m]) : corners[0][0];
            const float2 far = SOLID ? between(corners[1][0], corners[1][1], parts_y[m]) : corners[1][0];
#pragma unroll
            for (int n = 0; n < PATCH; n++) {
                if (fades[n] == 0.0f) continue;
                const float place = fminf(fmaxf(dot(line, taps_x[n]), 0.0f), length - 2.0f);
                const float whole = floorf(place), fraction = place - whole;
                const float* sample = copies + (int)whole;
                if (!WEIGHTED) {
                    sums[m][n] += value_at(sample, fraction);
                    continue;
                }
                const float2 weight = between(near, far, parts_x[n]);
                const float level = fminf(fmaxf(weight.y, 0.0f), a.levels - 1.0f), wider = floorf(level);
                sample += (int)wider * length;
                float value = value_at(sample, fraction);
                if (level > wider) value += (value_at(sample + length, fraction) - value) * (level - wider);
                sums[m][n] += value * weight.x * fades[n] * row_fade;
            }
        }
    }

#pragma unroll
    for (int m = 0; m < PATCH_ROWS; m++) {
#pragma unroll
        for (int n = 0; n < PATCH; n++) {
            // Only a column that a trace reaches has a sum, and those are all in the box.
            if (sums[m][n] == 0.0f) continue;
            const Offset column = (Offset)(x + n - a.start[0]) * a.shape[1] + y + m - a.start[1];
            a.image[column * a.shape[2] + depth] += sums[m][n];
        }
    }
}
