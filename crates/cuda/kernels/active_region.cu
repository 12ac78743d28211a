// The cells that a leg of steps computes. Levels count from *clock, the one at which it starts.

struct FindSpans {
    Layout cells;
    // The first and last level at which each block of cells is active.
    const int2* levels;
    const int* clock;
    // For each column of blocks: the depths to compute, and those of a snapshot after the leg.
    int2* spans;
    int2* snapshot_spans;
    // Each tile that has cells to compute is given the value of the clock.
    int* stamps;
    int from, to, end, keeps_cells;
    // The depths to which a snapshot is cut, in whole quads.
    int top, bottom;
    // Only the planes from `first_plane` to `end_plane` are computed, or else only the others.
    int first_plane, end_plane, takes_others;
    int tile_planes;
};

KERNEL(find_spans, FindSpans, 4) {
    const auto count = [](int cells, int each) { return (cells + each - 1) / each; };
    const int column = blockIdx.x * THREADS + threadIdx.x, clock = *a.clock;
    const int in_y = count(a.cells.rows, BLOCK), in_z = count(a.cells.depths, SPAN_STEP);
    if (column >= count(a.cells.planes, BLOCK) * in_y) return;
    const unsigned from = clock + a.from, to = clock + a.to, end = clock + a.end;
    int2 span = make_int2(in_z * SPAN_STEP, 0), in_snapshot = span;
    for (int block = 0; block < in_z; block++) {
        const int2 levels = __ldg(a.levels + (Offset)column * in_z + block);
        const unsigned first = levels.x, last = levels.y;
        const int z = block * SPAN_STEP;
        if (a.keeps_cells ? first <= to : max(first, from) <= min(last, to)) {
            span = make_int2(min(span.x, z), z + SPAN_STEP);
        }
        if (first <= end && end <= last) in_snapshot = make_int2(min(in_snapshot.x, z), z + SPAN_STEP);
    }
    const int x = column / in_y * BLOCK, y = column % in_y * BLOCK;
    if ((x >= a.first_plane && x < a.end_plane) == a.takes_others) span = make_int2(0, 0);
    a.spans[column] = span;
    a.snapshot_spans[column] = make_int2(max(in_snapshot.x, a.top), min(in_snapshot.y, a.bottom));
    const int tiles = x / a.tile_planes * count(a.cells.rows, TILE_ROWS) + y / TILE_ROWS;
    for (int z = span.x; z < span.y; z += SPAN_STEP) {
        a.stamps[tiles * count(a.cells.depths, TILE_DEPTHS) + z / TILE_DEPTHS] = clock;
    }
}
