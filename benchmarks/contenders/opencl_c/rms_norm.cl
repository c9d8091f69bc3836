kernel void rms_norm(global const float* restrict in, global const float* restrict gain,
                     global float* restrict out) {
  local float slots[THREADS + 1];
  int first = get_group_id(0) * WIDTH;
  int me = get_local_id(0);

  float squares = 0.0f;
  for (int col = me; col < WIDTH; col += THREADS) squares += in[first + col] * in[first + col];
  float factor = rsqrt(group_sum(squares, slots) / WIDTH + EPS);
  for (int col = me; col < WIDTH; col += THREADS) {
    out[first + col] = in[first + col] * factor * gain[col];
  }
}
