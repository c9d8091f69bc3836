kernel void scan_blocks(global const int* restrict in, global int* restrict out,
                        global int* restrict totals, int size) {
  local int sums[THREADS];
  int me = get_local_id(0);
  int at = get_global_id(0);

  sums[me] = at < size ? in[at] : 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int step = 0; step < STEPS; step++) {
    int distance = 1 << step;
    int earlier = me >= distance ? sums[me - distance] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[me] += earlier;
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  if (at < size) out[at] = sums[me];
  if (me == THREADS - 1) totals[get_group_id(0)] = sums[me];
}

kernel void add_earlier_blocks(global int* restrict out, global const int* restrict scanned,
                               int size) {
  int block = get_group_id(0);
  int at = get_global_id(0);
  if (block > 0 && at < size) out[at] += scanned[block - 1];
}
