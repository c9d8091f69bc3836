kernel void histogram(global const uchar* restrict bytes, global int* restrict totals, int size) {
  local int counts[BINS];
  int me = get_local_id(0);
  int first = get_group_id(0) * CHUNK;

  counts[me] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int at = first + me; at < min(first + CHUNK, size); at += BINS) {
    atomic_add(counts + bytes[at], 1);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(totals + me, counts[me]);
}
