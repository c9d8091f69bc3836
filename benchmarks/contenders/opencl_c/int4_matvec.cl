kernel void int4_matvec(global const uchar* restrict packed, global const float* restrict vector,
                        global const float* restrict scales, global float* restrict out) {
  int row = get_global_id(0);
  float dot = 0.0f;
  for (int at = 0; at < COLS / 2; at++) {
    uchar byte = packed[row * (COLS / 2) + at];
    float scale = scales[row * (COLS / GROUP) + 2 * at / GROUP];
    dot += ((byte & 15) - 8.0f) * scale * vector[2 * at];
    dot += ((byte >> 4) - 8.0f) * scale * vector[2 * at + 1];
  }
  out[row] = dot;
}
