// A field is in C order, with no halo. Its rows are padded to `pitch` floats with cells that have
// no velocity, and so stay zero. A quad is four cells of a row, from a depth that 4 divides.
struct Layout {
    int planes, rows, depths, pitch;

    INLINE Offset plane() const { return (Offset)rows * pitch; }
    INLINE Offset offset(int x, int y, int z) const { return x * plane() + (y * pitch + z); }
};

// `spans` has a range of depths for each column of BLOCK × BLOCK cells.
INLINE bool is_in_span(const Layout& cells, const int2* spans, unsigned x, unsigned y, int z) {
    const unsigned columns_in_y = (unsigned)(cells.rows + BLOCK - 1) / BLOCK;
    const int2 span = __ldg(spans + (x / BLOCK * columns_in_y + y / BLOCK));
    return z >= span.x && z < span.y;
}
