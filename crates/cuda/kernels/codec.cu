// Snapshots in the fast codec's blocks. The encoder reads the field, and the decoder adds to the
// image, so an uncompressed snapshot never exists.
//
// A snapshot is a Header, an Entry for each block in C order, and the blocks in any order. A block
// is its step, a bit for each live group, a four-bit code for each one's width, and their bits.

struct Header {
    unsigned words, fault;
    float step;
    unsigned unused;
};

// Where a block starts, in 32-bit words from the header, and its length: zero if it is all zeros.
struct Entry {
    unsigned start, bytes;
};

constexpr unsigned NOT_FINITE = 1, TOO_LONG = 2;
constexpr int WARPS = THREADS / 32;
// In 16-bit words.
constexpr int BITMAP_AT = 2, CODES_AT = BITMAP_AT + THREADS / 16;

INLINE int width_of(int code) {
    return code < 12 ? code + 2 : code == 12 ? 15 : code == 13 ? 18 : code == 14 ? 23 : 32;
}

INLINE int code_of(int bits) {
    return bits <= 13 ? max(bits - 2, 0) : bits <= 15 ? 12 : bits <= 18 ? 13 : bits <= 23 ? 14 : 15;
}

// A thread's cells: EACH in a line along x, from `i`, `j`, `k` in the snapshot.
struct Cells {
    int i, j, k, in_tile;

    INLINE Cells(const Snapshot& snapshot) {
        const unsigned in_z = (snapshot.depths + SIDE - 1) / SIDE, in_y = (snapshot.rows + SIDE - 1) / SIDE;
        const int slow = threadIdx.x / SIDE, fast = threadIdx.x % SIDE;
        i = blockIdx.x / in_z / in_y * SIDE + (IS_3D ? 0 : slow * EACH);
        j = IS_3D ? blockIdx.x / in_z % in_y * SIDE + slow : 0;
        k = blockIdx.x % in_z * SIDE + fast;
        in_tile = (IS_3D ? slow : slow * EACH) * TILE_ROW + fast;
    }

    // Zero for those that are not active.
    INLINE void read(const Snapshot& snapshot, const float* field, float* values) const {
        const float* first = field + snapshot.offset(i, j, k);
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            values[n] = snapshot.is_active(i + n, j, k) ? __ldg(first + n * snapshot.cells.plane()) : 0.0f;
        }
    }
};

// The sum over this thread and those before it; `total` gets the sum over the block.
template <class T> INLINE T running_sum(T value, T& total) {
    __shared__ T of_warps[WARPS];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const T earlier = __shfl_up_sync(WHOLE_WARP, value, distance);
        if (lane >= distance) value += earlier;
    }
    if (lane == 31) of_warps[warp] = value;
    __syncthreads();
    total = 0;
#pragma unroll
    for (int other = 0; other < WARPS; other++) {
        if (other == warp) value += total;
        total += of_warps[other];
    }
    __syncthreads();
    return value;
}

INLINE double block_sum(double value) {
    double total;
    running_sum(value, total);
    return total;
}

struct Encode {
    Snapshot snapshot;
    const float* field;
    double* energies;
    Header* encoded;
    // The share of the energy that the error may have.
    double error_share;
    unsigned blocks, most_words;
};

KERNEL(measure, Encode, 4) {
    float values[EACH];
    Cells(a.snapshot).read(a.snapshot, a.field, values);
    double energy = 0.0;
#pragma unroll
    for (int n = 0; n < EACH; n++) energy += (double)values[n] * values[n];
    energy = block_sum(energy);
    if (threadIdx.x == 0) a.energies[blockIdx.x] = energy;
}

// One block finds the quantiser's step. Rounding costs a block step² / 12 a cell, or all its
// energy if that is less. Each round gives the others what the weak blocks leave of the budget,
// so the step only grows, and never past the budget.
KERNEL(choose_step, Encode, 1) {
    double energy = 0.0;
#pragma unroll 8
    for (unsigned block = threadIdx.x; block < a.blocks; block += THREADS) energy += a.energies[block];
    const double budget = a.error_share * block_sum(energy);
    double error_a_block = budget / a.blocks;
    for (int round = 0; round < 3; round++) {
        double weak_energy = 0.0, strong_blocks = 0.0;
#pragma unroll 8
        for (unsigned block = threadIdx.x; block < a.blocks; block += THREADS) {
            const double own = a.energies[block];
            weak_energy += own < error_a_block ? own : 0.0;
            strong_blocks += own < error_a_block ? 0.0 : 1.0;
        }
        weak_energy = block_sum(weak_energy), strong_blocks = block_sum(strong_blocks);
        error_a_block = (budget - weak_energy) / strong_blocks;
    }
    if (threadIdx.x == 0) {
        const float step = fmaxf((float)sqrt(12.0 * error_a_block / (THREADS * EACH)), 1e-35f);
        const bool is_finite = budget < 1e300 && step < 1e37f;
        const unsigned words = (sizeof(Header) + a.blocks * sizeof(Entry)) / 4;
        *a.encoded = Header{words, is_finite ? 0 : NOT_FINITE, step, 0};
    }
}

// Writes `width` 16-bit words: the low eight bits of every value, then the next eight, and so on.
INLINE void pack_group(const int* values, int width, unsigned short* out) {
    for (int shift = 0; shift < width; shift += 8) {
        const int bits = min(width - shift, 8);
        unsigned pending = 0, filled = 0;
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            pending |= ((unsigned)values[n] >> shift & ((1u << bits) - 1)) << filled;
            filled += bits;
            if (filled >= 16) *out++ = (unsigned short)pending, pending >>= 16, filled -= 16;
        }
    }
}

// `values` must be zero.
INLINE void unpack_group(const unsigned short* in, int width, int* values) {
    for (int shift = 0; shift < width; shift += 8) {
        const int bits = min(width - shift, 8);
        unsigned pending = 0;
        int filled = 0;
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            if (filled < bits) pending |= (unsigned)*in++ << filled, filled += 16;
            values[n] |= (pending & ((1u << bits) - 1)) << shift;
            pending >>= bits, filled -= bits;
        }
    }
#pragma unroll
    for (int n = 0; n < EACH; n++) values[n] = (int)((unsigned)values[n] << (32 - width)) >> (32 - width);
}

// The tile also holds the block's bytes, on their way to or from device memory.
static_assert(2 * TILE_FLOATS >= CODES_AT + THREADS / 4 + 32 * THREADS, "the longest block");

KERNEL(encode, Encode, IS_3D ? 4 : 2) {
    __shared__ float tile[TILE_FLOATS];
    __shared__ unsigned char codes[THREADS];
    __shared__ unsigned start;
    Entry* const entry = (Entry*)(a.encoded + 1) + blockIdx.x;
    const float step = a.encoded->step;
    if (!(a.energies[blockIdx.x] >= (double)step * step)) {
        if (threadIdx.x == 0) *entry = Entry{0, 0};
        return;
    }

    const Cells cells(a.snapshot);
    const float per_step = 1.0f / step;
    float samples[EACH];
    cells.read(a.snapshot, a.field, samples);
#pragma unroll
    for (int n = 0; n < EACH; n++) tile[cells.in_tile + n * TILE_PLANE] = per_step * samples[n];
    transform<true>(tile);

    int values[EACH], any = 0, magnitudes = 0;
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        values[n] = __float2int_rn(tile[in_group(n)]);
        any |= values[n], magnitudes |= values[n] ^ values[n] >> 31;
    }
    const int code = code_of(33 - __clz(magnitudes)), width = any ? width_of(code) : 0;
    // One sum counts the live groups in its high half, and their words in its low half.
    const int own = any ? 1 << 16 | width : 0;
    int total;
    const int before = running_sum(own, total) - own, live = total >> 16;
    const int bits_at = CODES_AT + (live + 3) / 4, length = live ? bits_at + (total & 0xffff) : 0;
    const unsigned words = (length + 1) / 2;

    unsigned short* const out = (unsigned short*)tile;
    const unsigned bitmap = __ballot_sync(WHOLE_WARP, any != 0);
    if (threadIdx.x % 16 == 0) out[BITMAP_AT + threadIdx.x / 16] = bitmap >> threadIdx.x % 32;
    if (any) codes[before >> 16] = code;
    pack_group(values, width, out + bits_at + (before & 0xffff));
    if (threadIdx.x == 0) {
        tile[0] = step;
        start = atomicAdd(&a.encoded->words, words);
    }
    __syncthreads();
    if (4 * (int)threadIdx.x < live) {
        unsigned four = 0;
        for (int n = 0, rank = 4 * threadIdx.x; n < 4 && rank < live; n++) four |= codes[rank++] << 4 * n;
        out[CODES_AT + threadIdx.x] = four;
    }
    __syncthreads();
    if (start > a.most_words || words > a.most_words - start) {
        if (threadIdx.x == 0) atomicOr(&a.encoded->fault, TOO_LONG);
        return;
    }
    if (threadIdx.x == 0) *entry = Entry{start, 2u * length};
    for (unsigned word = threadIdx.x; word < words; word += THREADS) {
        ((unsigned*)a.encoded)[(Offset)start + word] = ((unsigned*)tile)[word];
    }
}

struct Decode {
    Snapshot snapshot;
    Product products[2];
    const Header* encoded;
};

// Adds a product of the thread's cells of a snapshot. Those that are zero may lie off the grid.
INLINE void accumulate(const Product& product, Offset first, Offset plane, const float* source) {
    // Every load comes before the first store, so that all are in flight together.
    float sums[EACH];
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        if (source[n] == 0.0f) continue;
        const float factor = product.factor ? __ldg(product.factor + first + n * plane) : source[n];
        sums[n] = product.sum[first + n * plane] + source[n] * factor;
    }
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        if (source[n] != 0.0f) product.sum[first + n * plane] = sums[n];
    }
}

KERNEL(decode, Decode, IS_3D ? 3 : 2) {
    __shared__ float tile[TILE_FLOATS];
    const Entry entry = ((const Entry*)(a.encoded + 1))[blockIdx.x];
    if (entry.bytes == 0) return;
    for (unsigned word = threadIdx.x; 4 * word < entry.bytes; word += THREADS) {
        ((unsigned*)tile)[word] = __ldg((const unsigned*)a.encoded + entry.start + word);
    }
    __syncthreads();

    const unsigned short* const in = (const unsigned short*)tile;
    const float step = tile[0];
    int live = 0, rank = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
        const unsigned bitmap = ((const unsigned*)tile)[BITMAP_AT / 2 + warp];
        if (warp == threadIdx.x / 32) rank = live + __popc(bitmap & ((1u << threadIdx.x % 32) - 1));
        live += __popc(bitmap);
    }
    const bool is_live = in[BITMAP_AT + threadIdx.x / 16] >> threadIdx.x % 16 & 1;
    const int width = is_live ? width_of(in[CODES_AT + rank / 4] >> rank % 4 * 4 & 15) : 0;
    int values[EACH] = {}, total;
    const int before = running_sum(width, total) - width;
    if (is_live) unpack_group(in + CODES_AT + (live + 3) / 4 + before, width, values);
    __syncthreads();
#pragma unroll
    for (int n = 0; n < EACH; n++) tile[in_group(n)] = (float)values[n];
    transform<false>(tile);

    const Cells cells(a.snapshot);
    float source[EACH];
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        const bool is_active = a.snapshot.is_active(cells.i + n, cells.j, cells.k);
        source[n] = is_active ? step * tile[cells.in_tile + n * TILE_PLANE] : 0.0f;
    }
    const Offset first = a.snapshot.offset(cells.i, cells.j, cells.k);
#pragma unroll 1
    for (const Product& product : a.products) {
        if (product.sum) accumulate(product, first, a.snapshot.cells.plane(), source);
    }
}
