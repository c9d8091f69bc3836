kernel void diffuse(global const float* restrict in, global float* restrict out, float rate,
                    int height, int width) {
  int x = get_global_id(0);
  int y = get_global_id(1);
  if (x >= width || y >= height) return;

  int at = y * width + x;
  float heat = in[at];
  if (0 < x && x < width - 1 && 0 < y && y < height - 1) {
    float around = in[at - width] + in[at + width] + in[at - 1] + in[at + 1];
    heat += rate * (around - 4.0f * heat);
  }
  out[at] = heat;
}
