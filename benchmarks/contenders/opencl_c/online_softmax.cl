kernel void softmax(global const float* restrict in, global float* restrict out, int width) {
  local float slots[THREADS + 1];
  int first = get_group_id(0) * width;
  int me = get_local_id(0);

  float top = -FLT_MAX;
  float total = 0.0f;
  for (int col = me; col < width; col += THREADS) {
    float value = in[first + col];
    float new_top = max(top, value);
    total = total * exp(top - new_top) + exp(value - new_top);
    top = new_top;
  }

  float row_top = group_max(top, slots);
  float scale = 1.0f / group_sum(total * exp(top - row_top), slots);
  for (int col = me; col < width; col += THREADS) {
    out[first + col] = exp(in[first + col] - row_top) * scale;
  }
}
