kernel void top_k(global const float* restrict in, global int* restrict columns, int width, int k) {
  local float value_slots[THREADS + 1];
  local int col_slots[THREADS + 1];
  int row = get_group_id(0);
  int me = get_local_id(0);

  float last = INFINITY;
  int last_col = -1;
  for (int rank = 0; rank < k; rank++) {
    float best = -INFINITY;
    int best_col = width;
    for (int col = me; col < width; col += THREADS) {
      float value = in[row * width + col];
      bool unchosen = value < last || (value == last && col > last_col);
      if (unchosen && (value > best || best_col == width)) {
        best = value;
        best_col = col;
      }
    }

    last = group_max(best, value_slots);
    last_col = group_min(best == last ? best_col : width, col_slots);
    if (me == 0) columns[row * k + rank] = last_col;
  }
}
