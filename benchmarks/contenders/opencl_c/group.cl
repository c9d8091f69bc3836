// Prepended to every program. OpenCL 1.2 has no collectives, so these go through local memory. One
// item folds the values, which takes fewer barriers than a tree, and so suits a CPU better.
#ifdef THREADS

#define ADD(a, b) ((a) + (b))
#define DEFINE_GROUP_FOLD(name, Type, combine)                            \
  Type name(Type value, local Type* slots) {                              \
    slots[get_local_id(0)] = value;                                       \
    barrier(CLK_LOCAL_MEM_FENCE);                                         \
    if (get_local_id(0) == 0) {                                           \
      Type total = slots[0];                                              \
      for (int i = 1; i < THREADS; i++) total = combine(total, slots[i]); \
      slots[THREADS] = total;                                             \
    }                                                                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                         \
    return slots[THREADS];                                                \
  }

// `slots` holds THREADS + 1 elements.
DEFINE_GROUP_FOLD(group_sum, float, ADD)
DEFINE_GROUP_FOLD(group_max, float, max)
DEFINE_GROUP_FOLD(group_min, int, min)

#endif
