kernel void rope(global float* restrict q, global const float* restrict cosines,
                 global const float* restrict sines) {
  int token = get_global_id(1);
  int first = (get_global_id(0) * TOKENS + token) * DIM;
  int pairs = DIM / 2;
  for (int pair = 0; pair < pairs; pair++) {
    float low = q[first + pair];
    float high = q[first + pairs + pair];
    float cosine = cosines[token * pairs + pair];
    float sine = sines[token * pairs + pair];
    q[first + pair] = low * cosine - high * sine;
    q[first + pairs + pair] = low * sine + high * cosine;
  }
}
