// A frame is the box around the imaged cells that matter at one level. It holds whole quads.
struct Frame {
    Layout cells;
    // The depths that matter.
    const int2* spans;
    int x, y, z, planes, rows, depths;

    // Of the cell at `i`, `j`, `k` from the frame's corner, which may lie beyond the frame.
    INLINE bool matters(int i, int j, int k) const {
        return i < planes && j < rows && is_in_span(cells, spans, x + i, y + j, z + k);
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
