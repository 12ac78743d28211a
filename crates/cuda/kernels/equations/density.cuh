// The variable-density equation: L q − V q.

INLINE float4 spatial_term(float4 laplacian, float4 centre, const float* potential, Offset stride) {
    return laplacian - read4(potential) * centre;
}
