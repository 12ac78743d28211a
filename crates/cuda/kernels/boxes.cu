// Work on boxes of cells: copies, snapshots, the imaging condition and the effective boundary.

// A box in some array, from its corner.
struct View {
    float* corner;
    Offset plane, row;

    INLINE float* at(int i, int j, int k) const { return corner + i * plane + j * row + k; }
};

// Gives each item of a box a thread, and each plane whole blocks. False for a thread left over.
INLINE bool locate(int rows, int items_a_row, int& i, int& j, int& k) {
    const unsigned blocks_a_plane = (rows * items_a_row + THREADS - 1) / THREADS;
    const unsigned item = blockIdx.x % blocks_a_plane * THREADS + threadIdx.x;
    i = blockIdx.x / blocks_a_plane, j = item / items_a_row, k = item % items_a_row;
    return j < rows;
}

struct CopyBox {
    View from, to;
    int rows, depths;
};

KERNEL(copy_box, CopyBox, 4) {
    int i, j, k;
    if (locate(a.rows, a.depths, i, j, k)) *a.to.at(i, j, k) = *a.from.at(i, j, k);
}

struct BlendBoxes {
    View from, to;
    int rows, depths;
    Offset shifts[MOST_BLENDED];
    float weights[MOST_BLENDED];
    int count, unused;
};

// Overwrites a box with a weighted sum of boxes that lie `shifts` from the first.
KERNEL(blend_boxes, BlendBoxes, 4) {
    int i, j, k;
    if (!locate(a.rows, a.depths, i, j, k)) return;
    const float* from = a.from.at(i, j, k);
    float sum = 0.0f;
#pragma unroll
    for (int term = 0; term < MOST_BLENDED; term++) {
        if (term < a.count) sum += a.weights[term] * __ldg(from + a.shifts[term]);
    }
    *a.to.at(i, j, k) = sum;
}

struct FindSpans {
    // The first and last level at which each block of cells matters.
    const int2* lives;
    int2* spans;
    int columns, blocks_in_z, snapshots, snapshot_every;
    // A span counts this many earlier levels too, and is widened to multiples of some depths.
    int earlier_levels, multiple;
    // The depths that it is then cut to, in whole quads.
    int top, bottom;
};

// The spans of every frame. A block has one column at many levels, and so shares what it reads.
KERNEL(find_spans, FindSpans, 4) {
    int column, unused, snapshot;
    if (!locate(1, a.snapshots, column, unused, snapshot)) return;
    const int level = (snapshot + 1) * a.snapshot_every;
    int first = a.blocks_in_z, end = 0;
    for (int block = 0; block < a.blocks_in_z; block++) {
        const int2 life = __ldg(a.lives + (Offset)column * a.blocks_in_z + block);
        if (life.x <= level && level - a.earlier_levels <= life.y) {
            first = min(first, block), end = block + 1;
        }
    }
    const int top = first * SPAN_STEP / a.multiple * a.multiple;
    const int bottom = (end * SPAN_STEP + a.multiple - 1) / a.multiple * a.multiple;
    a.spans[(Offset)snapshot * a.columns + column] = make_int2(max(top, a.top), min(bottom, a.bottom));
}

struct Take {
    Frame frame;
    const float* field;
    View snapshot;
};

KERNEL(take, Take, 4) {
    int i, j, quad;
    if (!locate(a.frame.rows, a.frame.depths / 4, i, j, quad)) return;
    if (!a.frame.matters(i, j, 4 * quad)) return;
    at4(a.snapshot.at(i, j, 4 * quad)) = read4(a.field + a.frame.offset(i, j, 4 * quad));
}

struct Correlate {
    Frame frame;
    Sums sums;
    View snapshot;
};

KERNEL(correlate, Correlate, 4) {
    int i, j, quad;
    if (!locate(a.frame.rows, a.frame.depths / 4, i, j, quad)) return;
    if (!a.frame.matters(i, j, 4 * quad)) return;
    const Offset cell = a.frame.offset(i, j, 4 * quad);
    const float4 source = read4(a.snapshot.at(i, j, 4 * quad));
    const float4 image = at4(a.sums.image + cell) + source * read4(a.sums.field + cell);
    if (a.sums.illumination) {
        at4(a.sums.illumination + cell) = at4(a.sums.illumination + cell) + source * source;
    }
    at4(a.sums.image + cell) = image;
}
