// The Laplacian of one quad, stretched in the absorbing layers (CPML). With D² the second derivative
// along an axis and G the staggered first one, each step does
//
//     ψ ← decay ψ + gain G p,    t = D² p + G ψ,    ζ ← decay ζ + gain t
//
// and uses t + ζ. A cell needs four new values of ψ. Its thread works them all out from the old
// ones and stores only its own, in a second array; so the layers need no pass of their own.

constexpr int RADIUS = 4, LINE = 2 * RADIUS + 1;

// The memory variables of one axis. Along it they have slots: those of the low layer, and at once
// those of the high one. ψ has no coefficients in the slots where layers or rows meet, so a read
// across such a seam counts for nothing. The arrays are padded for reads off their ends.
struct Cpml {
    const float* psi;
    float* next_psi;
    float* zeta;
    // Four rows of TABLE_WIDTH, by slot: the decay and gain of ψ, then those of ζ.
    const float* table;
    // The end of the low layer, the start of the high one, and the slots of both.
    int low, high, slots, unused;

    INLINE bool holds(int i) const { return i < low || i >= high; }
    INLINE int slot(int i) const { return i < low ? i : i - high + low; }
};

template <class T> INLINE T slope(T far_before, T before, T after, T far_after) {
    return (float)FIRST_0 * (after - before) + (float)FIRST_1 * (far_after - far_before);
}

template <class T> INLINE T curvature(const T* centre) {
    return (float)CENTRE * centre[0] + (float)SECOND_0 * (centre[1] + centre[-1]) +
           (float)SECOND_1 * (centre[2] + centre[-2]) + (float)SECOND_2 * (centre[3] + centre[-3]) +
           (float)SECOND_3 * (centre[4] + centre[-4]);
}

// `plane` is the distance to the same memory variables at the next x, where a 3-D thread goes next.
INLINE void prefetch_memory(const Cpml& layer, Offset memory, Offset plane) {
    if (IS_3D) {
        prefetch(layer.psi + memory + 2 * plane);
        prefetch(layer.zeta + memory + 2 * plane);
    }
}

// t + ζ along x or y, for a quad whose memory variables are at `memory` and `stride` apart.
INLINE float4 stretch_across(const Cpml& layer, int slot, Offset memory, Offset stride,
                             const float4* centre, float4 plain) {
    const float* table = layer.table + slot;
    float4 psi[4];
#pragma unroll
    for (int i = -2; i < 2; i++) {
        const float4 gradient = slope(centre[i - 1], centre[i], centre[i + 1], centre[i + 2]);
        psi[i + 2] = __ldg(table + i) * read4(layer.psi + memory + i * stride) +
                     __ldg(table + TABLE_WIDTH + i) * gradient;
    }
    const float4 total = plain + slope(psi[0], psi[1], psi[2], psi[3]);
    const float4 zeta = __ldg(table + 2 * TABLE_WIDTH) * at4(layer.zeta + memory) +
                        __ldg(table + 3 * TABLE_WIDTH) * total;
    at4(layer.next_psi + memory) = psi[2];
    at4(layer.zeta + memory) = zeta;
    return total + zeta;
}

INLINE void unpack(float4 quad, float* values) {
    values[0] = quad.x, values[1] = quad.y, values[2] = quad.z, values[3] = quad.w;
}

INLINE float4 pack(const float* values) {
    return make_float4(values[0], values[1], values[2], values[3]);
}

// t + ζ along z. `line` holds the quad and one on either side.
INLINE float4 stretch_down(const Cpml& layer, int slot, Offset memory, const float* line,
                           float4 plain) {
    const float* table = layer.table + slot;
    float psi[12], slopes[4];
#pragma unroll
    for (int quad = 0; quad < 3; quad++) {
        const int first = 4 * quad - 4;
        float gain[4];
        unpack(read4(table + first) * read4(layer.psi + memory + first), psi + 4 * quad);
        unpack(read4(table + TABLE_WIDTH + first), gain);
#pragma unroll
        for (int i = 4 * quad; i < 4 * quad + 4; i++) {
            if (i < 2 || i > 8) continue;
            psi[i] += gain[i % 4] * slope(line[i - 1], line[i], line[i + 1], line[i + 2]);
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++) slopes[i] = slope(psi[i + 2], psi[i + 3], psi[i + 4], psi[i + 5]);
    const float4 total = plain + pack(slopes);
    const float4 zeta = read4(table + 2 * TABLE_WIDTH) * at4(layer.zeta + memory) +
                        read4(table + 3 * TABLE_WIDTH) * total;
    at4(layer.next_psi + memory) = pack(psi + 4);
    at4(layer.zeta + memory) = zeta;
    return total + zeta;
}

// `line` holds the LINE quads along x around the one at x, y, z.
INLINE float4 term_in_x(const Layout& cells, const Cpml& layer, int x, int y, int z,
                        const float4* line) {
    const float4 plain = curvature(line + RADIUS);
    if (!layer.holds(x)) return plain;
    const Offset memory = cells.offset(layer.slot(x), y, z);
    prefetch_memory(layer, memory, cells.plane());
    return stretch_across(layer, layer.slot(x), memory, cells.plane(), line + RADIUS, plain);
}

INLINE float4 term_in_y(const Layout& cells, const Cpml& layer, int x, int y, int z,
                        const float4* line) {
    const float4 plain = curvature(line + RADIUS);
    if (!layer.holds(y)) return plain;
    const int plane = layer.slots * cells.pitch;
    const Offset memory = (Offset)x * plane + (layer.slot(y) * cells.pitch + z);
    prefetch_memory(layer, memory, plane);
    return stretch_across(layer, layer.slot(y), memory, cells.pitch, line + RADIUS, plain);
}

INLINE float4 term_in_z(const Layout& cells, const Cpml& layer, int x, int y, int z, float4 above,
                        float4 centre, float4 below) {
    // The field is odd about a free surface.
    if (FREE_SURFACE && z == 0) above = make_float4(-below.x, -centre.w, -centre.z, -centre.y);
    float line[12], plain[4];
    unpack(above, line), unpack(centre, line + 4), unpack(below, line + 8);
#pragma unroll
    for (int i = 0; i < 4; i++) plain[i] = curvature(line + 4 + i);
    if (!layer.holds(z)) return pack(plain);
    const int plane = cells.rows * layer.slots;
    const Offset memory = (Offset)x * plane + (y * layer.slots + layer.slot(z));
    prefetch_memory(layer, memory, plane);
    return stretch_down(layer, layer.slot(z), memory, line, pack(plain));
}
