kernel void transpose(global const float* restrict in, global float* restrict out, int rows,
                      int cols) {
  local float tile[TILE * PITCH];
  int top = get_group_id(1) * TILE;
  int left = get_group_id(0) * TILE;
  int x = get_local_id(0);

  for (int step = 0; step < TILE; step += ROWS_AT_ONCE) {
    int y = get_local_id(1) + step;
    if (top + y < rows && left + x < cols) tile[y * PITCH + x] = in[(top + y) * cols + left + x];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int step = 0; step < TILE; step += ROWS_AT_ONCE) {
    int y = get_local_id(1) + step;
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x * PITCH + y];
  }
}
