// The fluxes of the anisotropic equations, and their divergence. A block has one of the step's tiles.
// DIAGONAL, CROSS and COUPLING are the first coefficients of T's two parts and of u.

struct Fluxes {
    Layout cells;
    // For p and m: the newest level, and the one that the next overwrites.
    const float* now[2];
    float* earlier[2];
    // c, and then the coefficients.
    const float* medium;
    float* fluxes;
    // The depth map's γ.
    const float* depth_slope;
    const int2* spans;
    const int* stamps;
    const int* clock;
    int tile_planes, unused;
};

constexpr int AXES = IS_3D ? 3 : 2, RADIUS = 4, TILE_QUADS = TILE_DEPTHS / 4;

struct Quad {
    const Fluxes& a;
    int x, y, z;

    INLINE Offset cell() const { return a.cells.offset(x, y, z); }
    INLINE Offset in_array(int index) const { return index * (a.cells.planes * a.cells.plane()); }
    INLINE float4 coefficient(int index) const { return read4(a.medium + in_array(1 + index) + cell()); }
    INLINE float* flux(int index) const { return a.fluxes + in_array(index); }

    // D + SIGN γ. Fields are odd about a free surface, and their fluxes in z are even.
    template <int SIGN> INLINE float4 derivative(const float* array, int axis) const {
        const float* here = array + cell();
        const float weights[RADIUS] = {(float)CENTRED_0, (float)CENTRED_1, (float)CENTRED_2, (float)CENTRED_3};
        float4 sum = splat(0.0f);
        if (HAS_DENSITY || axis == AXES - 1) {
            sum = (float)SIGN * (HAS_DENSITY ? coefficient(SLOPES + axis) : read4(a.depth_slope + z)) * read4(here);
        }
        if (axis == AXES - 1) {
            const float4 c = read4(here), b = z + 4 < a.cells.depths ? read4(here + 4) : splat(0.0f);
            const float4 mirrored = (float)(SIGN * FREE_SURFACE) * make_float4(b.x, c.w, c.z, c.y);
            const float4 t = z > 0 ? read4(here - 4) : mirrored;
            sum = sum + weights[0] * (make_float4(c.y, c.z, c.w, b.x) - make_float4(t.w, c.x, c.y, c.z));
            sum = sum + weights[1] * (make_float4(c.z, c.w, b.x, b.y) - make_float4(t.z, t.w, c.x, c.y));
            sum = sum + weights[2] * (make_float4(c.w, b.x, b.y, b.z) - make_float4(t.y, t.z, t.w, c.x));
            return sum + weights[3] * (b - t);
        }
        const int index = axis == 0 ? x : y, count = axis == 0 ? a.cells.planes : a.cells.rows;
        const Offset stride = axis == 0 ? a.cells.plane() : a.cells.pitch;
#pragma unroll
        for (int by = 1; by <= RADIUS; by++) {
            const float4 after = index + by < count ? read4(here + by * stride) : splat(0.0f);
            const float4 before = index >= by ? read4(here - by * stride) : splat(0.0f);
            sum = sum + weights[by - 1] * (after - before);
        }
        return sum;
    }
};

// Calls `body` with each of this thread's quads that is active.
template <class Body> INLINE void for_each_quad(const Fluxes& a, Body body) {
    if (__ldg(a.stamps + blockIdx.x) != __ldg(a.clock)) return;
    const unsigned tiles_in_z = (a.cells.depths + TILE_DEPTHS - 1) / TILE_DEPTHS;
    const unsigned tiles_in_y = (a.cells.rows + TILE_ROWS - 1) / TILE_ROWS;
    const int row = threadIdx.x / TILE_QUADS;
    const int z = blockIdx.x % tiles_in_z * TILE_DEPTHS + threadIdx.x % TILE_QUADS * 4;
    const int y = IS_3D ? blockIdx.x / tiles_in_z % tiles_in_y * TILE_ROWS + row : 0;
    const int first_x = blockIdx.x / tiles_in_z / tiles_in_y * a.tile_planes + (IS_3D ? 0 : row);
    if (y >= a.cells.rows || z >= a.cells.depths) return;
    const int end_x = min(first_x + (IS_3D ? a.tile_planes : 1), a.cells.planes);
#pragma unroll 1
    for (int x = first_x; x < end_x; x++) {
        if (is_in_span(a.cells, a.spans, x, y, z)) body(Quad{a, x, y, z});
    }
}

KERNEL(find_fluxes, Fluxes, 1) {
    for_each_quad(a, [&](const Quad& at) {
        float4 gradient[AXES], u[AXES], along_p = splat(0.0f), along_m = splat(0.0f);
#pragma unroll
        for (int i = 0; i < AXES; i++) {
            gradient[i] = at.derivative<-1>(a.now[0], i);
            u[i] = splat(0.0f);
            if (i < FIRST_COUPLED_AXIS) continue;
            u[i] = at.coefficient(COUPLING + i - FIRST_COUPLED_AXIS);
            along_p = along_p + u[i] * gradient[i];
            along_m = along_m + u[i] * at.derivative<-1>(a.now[1], i);
        }
        if (IS_COUPLED) along_p = along_p + at.coefficient(COUPLING + AXES - FIRST_COUPLED_AXIS) * along_m;
#pragma unroll
        for (int i = 0; i < AXES; i++) {
            float4 flux = at.coefficient(DIAGONAL + i) * gradient[i];
#pragma unroll
            for (int j = 0; j < AXES; j++) {
                if (IS_TILTED && j != i) flux = flux + at.coefficient(CROSS + i + j - 1) * gradient[j];
            }
            if (i >= FIRST_COUPLED_AXIS) {
                flux = flux + u[i] * along_m;
                at4(at.flux(AXES + i - FIRST_COUPLED_AXIS) + at.cell()) = u[i] * along_p;
            }
            at4(at.flux(i) + at.cell()) = flux;
        }
    });
}

// The step subtracts the earlier level, so what is taken from that is added to the next.
KERNEL(add_divergence, Fluxes, 1) {
    for_each_quad(a, [&](const Quad& at) {
#pragma unroll
        for (int field = 0; field < 1 + IS_COUPLED; field++) {
            const int first = field * FIRST_COUPLED_AXIS;
            float4 sum = splat(0.0f);
#pragma unroll
            for (int i = 0; i < AXES; i++) {
                if (i >= first) sum = sum + at.derivative<1>(at.flux(field * AXES + i - first), i);
            }
            float4& earlier = at4(a.earlier[field] + at.cell());
            earlier = earlier - read4(a.medium + at.cell()) * sum;
        }
    });
}
