// Work on boxes of cells: copies, snapshots, their products, and the saved boundary.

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

struct Store {
    Snapshot snapshot;
    const float* field;
    View to;
};

KERNEL(store, Store, 4) {
    int i, j, quad;
    if (!locate(a.snapshot.rows, a.snapshot.depths / 4, i, j, quad)) return;
    if (!a.snapshot.is_active(i, j, 4 * quad)) return;
    at4(a.to.at(i, j, 4 * quad)) = read4(a.field + a.snapshot.offset(i, j, 4 * quad));
}

struct Accumulate {
    Snapshot snapshot;
    Product products[2];
    View from;
};

KERNEL(accumulate, Accumulate, 4) {
    int i, j, quad;
    if (!locate(a.snapshot.rows, a.snapshot.depths / 4, i, j, quad)) return;
    if (!a.snapshot.is_active(i, j, 4 * quad)) return;
    const Offset cell = a.snapshot.offset(i, j, 4 * quad);
    const float4 values = read4(a.from.at(i, j, 4 * quad));
#pragma unroll
    for (const Product& product : a.products) {
        if (!product.sum) return;
        const float4 factor = product.factor ? read4(product.factor + cell) : values;
        at4(product.sum + cell) = at4(product.sum + cell) + values * factor;
    }
}

struct CorrelatePairs {
    Snapshot snapshot;
    View from;
    const float* factor;
    // The x and y of the snapshot's column, and then those of the factor's.
    const int* pairs;
    float* sums;
    int top, depths;
};

// Each pair has whole blocks, with a thread for each of the `depths` from `top` on.
KERNEL(correlate_pairs, CorrelatePairs, 4) {
    int pair, unused, depth;
    if (!locate(1, a.depths, pair, unused, depth)) return;
    const int* columns = a.pairs + 4 * (Offset)pair;
    const int i = columns[0] - a.snapshot.x, j = columns[1] - a.snapshot.y;
    const int m = columns[2] - a.snapshot.x, n = columns[3] - a.snapshot.y;
    const int k = a.top + depth - a.snapshot.z;
    if ((i | j | m | n | k) < 0 || k >= a.snapshot.depths) return;
    if (!a.snapshot.is_active(i, j, k) || !a.snapshot.is_active(m, n, k)) return;
    a.sums[(Offset)pair * a.depths + depth] += *a.from.at(i, j, k) * a.factor[a.snapshot.offset(m, n, k)];
}
