kernel void gelu(global const float* restrict in, global float* restrict out) {
  size_t i = get_global_id(0);
  float v = in[i];
  float argument = clamp((v + 0.044715f * v * v * v) * 0.7978845608f, -10.0f, 10.0f);
  out[i] = (tanh(argument) + 1.0f) * v * 0.5f;
}
