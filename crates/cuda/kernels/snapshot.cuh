// A snapshot is the box around the imaged cells that are active at one level. It holds whole quads.
struct Snapshot {
    Layout cells;
    // The depths that are active.
    const int2* spans;
    int x, y, z, planes, rows, depths;

    // Whether the cell at `i`, `j`, `k` from the snapshot's corner is active. It may lie beyond the box.
    INLINE bool is_active(int i, int j, int k) const {
        return i < planes && j < rows && is_in_span(cells, spans, x + i, y + j, z + k);
    }

    INLINE Offset offset(int i, int j, int k) const { return cells.offset(x + i, y + j, z + k); }
};

// Adds a snapshot times `factor`, or times itself if that is null, to `sum` unless that is null.
struct Product {
    float* sum;
    const float* factor;
};
