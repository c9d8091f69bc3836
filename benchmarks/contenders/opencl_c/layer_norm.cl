kernel void layer_norm(global const float* restrict in, global const float* restrict gain,
                       global const float* restrict bias, global float* restrict out, int width) {
  local float slots[THREADS + 1];
  int first = get_group_id(0) * width;
  int me = get_local_id(0);

  float total = 0.0f;
  for (int col = me; col < width; col += THREADS) total += in[first + col];
  float mean = group_sum(total, slots) / width;

  float squares = 0.0f;
  for (int col = me; col < width; col += THREADS) {
    float centred = in[first + col] - mean;
    squares += centred * centred;
  }
  float scale = rsqrt(group_sum(squares, slots) / width + EPSILON);

  for (int col = me; col < width; col += THREADS) {
    out[first + col] = (in[first + col] - mean) * scale * gain[col] + bias[col];
  }
}
