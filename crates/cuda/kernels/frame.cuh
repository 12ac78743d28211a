// A frame is the box around the imaged cells that matter at one level. It holds whole quads.
struct Frame {
    Layout cells;
    // The depths that matter under each column of REACH_BLOCK × REACH_BLOCK cells.
    const int2* spans;
    int x, y, z, planes, rows, depths;

    // Of the cell at `i`, `j`, `k` from the frame's corner, which may lie beyond the frame.
    INLINE bool matters(int i, int j, int k) const {
        if (i >= planes || j >= rows) return false;
        const int columns_in_y = (cells.rows + REACH_BLOCK - 1) / REACH_BLOCK;
        const unsigned column_x = (unsigned)(x + i) / REACH_BLOCK;
        const int2 span = __ldg(spans + column_x * columns_in_y + (unsigned)(y + j) / REACH_BLOCK);
        return z + k >= span.x && z + k < span.y;
    }

    INLINE Offset offset(int i, int j, int k) const { return cells.offset(x + i, y + j, z + k); }
};

// The receivers' field, and the sums of its product with the source's and of the source's square.
// All have the field's layout. The illumination may be null.
struct Sums {
    const float* field;
    float* image;
    float* illumination;
};
