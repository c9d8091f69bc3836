kernel void conv2d(global const float* restrict image, global const float* restrict filters,
                   global float* restrict out, int channels, int height, int width) {
  int x = get_global_id(0);
  int y = get_global_id(1);
  int feature = get_group_id(2);
  if (x >= width || y >= height) return;

  float total = 0.0f;
  for (int channel = 0; channel < channels; channel++) {
    for (int dy = 0; dy < SIDE; dy++) {
      for (int dx = 0; dx < SIDE; dx++) {
        int row = y + dy - SIDE / 2;
        int col = x + dx - SIDE / 2;
        if (0 <= row && row < height && 0 <= col && col < width) {
          total += image[(channel * height + row) * width + col] *
                   filters[((feature * channels + channel) * SIDE + dy) * SIDE + dx];
        }
      }
    }
  }
  out[(feature * height + y) * width + x] = total;
}
