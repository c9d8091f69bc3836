// The same as math="strict".
#pragma OPENCL FP_CONTRACT OFF

kernel void mandelbrot(global const float* restrict reals, global const float* restrict imaginaries,
                       global int* restrict out, int limit, int height, int width) {
  int col = get_global_id(0);
  int row = get_global_id(1);
  if (col >= width || row >= height) return;

  float real = reals[col];
  float imaginary = imaginaries[row];
  float x = 0.0f;
  float y = 0.0f;
  int steps = 0;
  while (steps < limit && x * x + y * y <= 4.0f) {
    float next_x = x * x - y * y + real;
    y = 2.0f * x * y + imaginary;
    x = next_x;
    steps++;
  }
  out[row * width + col] = steps;
}
