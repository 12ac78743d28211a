// The constant-density acoustic equation.

// What c multiplies in a quad whose wavefield is `centre`. The quad's first coefficient is at
// `coefficients`, and each later one `stride` floats on.
INLINE float4 spatial_term(float4 laplacian, float4 centre, const float* coefficients, Offset stride) {
    return laplacian;
}
