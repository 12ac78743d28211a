// A field is in C order, with no halo. Its rows are padded to `pitch` floats with cells that have
// no velocity, and so stay zero. A quad is four cells of a row, from a depth that 4 divides.
struct Layout {
    int planes, rows, depths, pitch;

    INLINE Offset plane() const { return (Offset)rows * pitch; }
    INLINE Offset offset(int x, int y, int z) const { return x * plane() + (y * pitch + z); }
};
