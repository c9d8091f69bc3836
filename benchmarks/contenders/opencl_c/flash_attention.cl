kernel void attention(global const float* restrict q, global const float* restrict k,
                      global const float* restrict v, global float* restrict out, int tokens) {
  local float keys[KEYS * DIM];
  local float values[KEYS * DIM];
  float query[DIM];
  float result[DIM];
  float scores[KEYS];
  int me = get_local_id(0);
  int token = get_global_id(0);
  int head = get_group_id(1) * tokens * DIM;

  for (int d = 0; d < DIM; d++) {
    query[d] = (token < tokens ? q[head + token * DIM + d] : 0.0f) / sqrt((float)DIM);
    result[d] = 0.0f;
  }

  float top = -FLT_MAX;  // Relaxed math has no infinities.
  float total = 0.0f;
  for (int start = 0; start < tokens; start += KEYS) {
    int count = min(KEYS, tokens - start);
    for (int at = me; at < count * DIM; at += QUERIES) {
      keys[at] = k[head + start * DIM + at];
      values[at] = v[head + start * DIM + at];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    float new_top = top;
    for (int key = 0; key < count; key++) {
      float score = 0.0f;
      for (int d = 0; d < DIM; d++) score += query[d] * keys[key * DIM + d];
      scores[key] = score;
      new_top = max(new_top, score);
    }

    float shrink = exp(top - new_top);
    top = new_top;
    total *= shrink;
    for (int d = 0; d < DIM; d++) result[d] *= shrink;

    for (int key = 0; key < count; key++) {
      float weight = exp(scores[key] - top);
      total += weight;
      for (int d = 0; d < DIM; d++) result[d] += weight * values[key * DIM + d];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  if (token < tokens) {
    for (int d = 0; d < DIM; d++) out[head + token * DIM + d] = result[d] / total;
  }
}
