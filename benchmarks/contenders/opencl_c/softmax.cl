kernel void softmax(global const float* restrict in, global float* restrict out) {
  local float slots[THREADS + 1];
  int first = get_group_id(0) * WIDTH;
  int me = get_local_id(0);

  float top = -3.0e38f;
  for (int col = me; col < WIDTH; col += THREADS) top = max(top, in[first + col]);
  top = group_max(top, slots);

  float total = 0.0f;
  for (int col = me; col < WIDTH; col += THREADS) {
    float weight = exp(in[first + col] - top);
    out[first + col] = weight;
    total += weight;
  }
  total = group_sum(total, slots);

  for (int col = me; col < WIDTH; col += THREADS) out[first + col] /= total;
}
