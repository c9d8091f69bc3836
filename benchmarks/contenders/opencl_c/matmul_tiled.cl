kernel void matmul(global const float* restrict a, global const float* restrict b,
                   global float* restrict c, int M, int N, int K) {
  local float a_tile[TILE * TILE];
  local float b_tile[TILE * TILE];
  int x = get_local_id(0);
  int y = get_local_id(1);
  int col = get_global_id(0);
  int row = get_global_id(1);

  float total = 0.0f;
  for (int start = 0; start < K; start += TILE) {
    a_tile[y * TILE + x] = row < M && start + x < K ? a[row * K + start + x] : 0.0f;
    b_tile[y * TILE + x] = start + y < K && col < N ? b[(start + y) * N + col] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++) total += a_tile[y * TILE + k] * b_tile[k * TILE + x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < M && col < N) c[row * N + col] = total;
}
