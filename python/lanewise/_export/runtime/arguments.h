// A call's arguments: whether they are sound, and which of them share memory.
#pragma once

#include "messages.h"
#include "sizes.h"

typedef enum { kScalar, kPrograms, kUnused, kRead, kWritten, kResult } Role;

typedef struct {
  const char* name;
  Role role;
  int dtype;
  int item_bytes;
  int rank;
  bool is_flat;  ///< The function knows its size alone, which is given as one axis.
} Parameter;

typedef struct {
  int64_t value;  ///< A scalar's bits, or an array's address.
  const int64_t* shape;
  const int64_t* strides;  ///< In elements. Null if they follow one another in row-major order.
} Argument;

/// The bytes from an array's lowest element to the end of its highest.
typedef struct {
  uintptr_t first;
  uintptr_t end;
} Span;

static inline int64_t bits_of_double(double value) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

static inline int64_t bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

static inline int64_t address_of(const void* data) {
  return (int64_t)(intptr_t)data;
}

static inline int64_t magnitude(int64_t stride) {
  return stride < 0 ? -rt_max(stride, -INT64_MAX) : stride;
}

static inline int64_t element_count(const Parameter* parameter, const Argument* array) {
  int64_t count = 1;
  for (int axis = 0; axis < parameter->rank; ++axis) {
    count = size_product(count, array->shape[axis]);
  }
  return count;
}

/// Gives what is wrong with the array, or null. The span of an empty one is empty.
static inline const char* measure(const Parameter* parameter, const Argument* array, Span* span) {
  for (int axis = 0; axis < parameter->rank; ++axis) {
    if (array->shape[axis] < 0) return "has a negative size";
  }
  const int64_t count = element_count(parameter, array);
  if (count == 0) return NULL;
  if (array->value == 0) return "is null";
  if ((array->value & (parameter->item_bytes - 1)) != 0) return "is not aligned to its elements";
  int64_t below = 0;
  int64_t above = array->strides == NULL ? count : 1;
  for (int axis = 0; array->strides != NULL && axis < parameter->rank; ++axis) {
    int64_t* side = array->strides[axis] < 0 ? &below : &above;
    *side = size_sum(*side, size_product(array->shape[axis] - 1, magnitude(array->strides[axis])));
  }
  below = size_product(below, parameter->item_bytes);
  above = size_product(above, parameter->item_bytes);
  const uintptr_t address = (uintptr_t)array->value;
  span->first = address - (uintptr_t)below;
  span->end = address + (uintptr_t)above;
  const bool wraps = span->first > address || span->end < address;
  if (wraps || count == INT64_MAX || size_sum(below, above) == INT64_MAX) {
    return "is larger than any memory";
  }
  return NULL;
}

static inline bool spans_meet(Span a, Span b) {
  return a.first < b.end && b.first < a.end;
}

/// Whether equal indices always name the same element in both.
static inline bool have_same_elements(const Parameter* parameters, const Argument* arguments,
                                      int first, int second) {
  const Parameter* type = &parameters[first];
  const Parameter* other = &parameters[second];
  const Argument* a = &arguments[first];
  const Argument* b = &arguments[second];
  if (a->value != b->value || type->dtype != other->dtype) return false;
  if ((a->strides == NULL) != (b->strides == NULL)) return false;
  if (type->is_flat || other->is_flat) return element_count(type, a) == element_count(other, b);
  if (type->rank != other->rank) return false;
  for (int axis = 0; axis < type->rank; ++axis) {
    if (a->shape[axis] != b->shape[axis]) return false;
    if (a->strides != NULL && a->strides[axis] != b->strides[axis]) return false;
  }
  return true;
}

/// False only if different indices never name the same element: if each axis steps over everything
/// that the finer ones reach.
static inline bool may_repeat_elements(const Parameter* parameter, const Argument* array) {
  if (array->strides == NULL || element_count(parameter, array) == 0) return false;
  for (int axis = 0; axis < parameter->rank; ++axis) {
    const int64_t stride = magnitude(array->strides[axis]);
    int64_t reach = 0;
    for (int finer = 0; finer < parameter->rank; ++finer) {
      const int64_t step = magnitude(array->strides[finer]);
      if (finer != axis && step <= stride) reach += step * (array->shape[finer] - 1);
    }
    if (array->shape[axis] > 1 && stride <= reach) return true;
  }
  return false;
}
