kernel void add(global const float* restrict a, global const float* restrict b,
                global float* restrict out) {
  size_t i = get_global_id(0);
  out[i] = a[i] + b[i];
}
