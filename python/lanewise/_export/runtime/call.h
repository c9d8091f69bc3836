// One call of an exported function: its checks, and the choice of the lowering that serves it.
#pragma once

#include "arguments.h"
#include "processor.h"
#include "run.h"

/// Declares what the export's object file defines.
#define HIDDEN __attribute__((visibility("hidden")))

typedef struct {
  lanewise_context* context;
  Argument* arguments;
  Span* spans;       ///< One for each argument, all empty at first.
  int64_t* symbols;  ///< The sizes that a trace names. The first is the number of threads.
  int64_t* shapes;   ///< Those of all results, one after another.
} Call;

/// What the function does for some sizes.
typedef struct {
  /// Fills in the symbols and the shapes. Gives the rule that the sizes break, or null.
  const char* (*bind)(const Call* call);
  lanewise_status (*check_windows)(const Call* call);
} Trace;

/// Two arguments that may share memory, or twice the same if that one may repeat its elements.
typedef struct {
  int first;
  int second;
  bool needs_same_elements;
} Overlap;

/// A trace, as it is compiled for one width of vectors and for some overlaps.
typedef struct {
  int trace;
  int vector_bytes;
  int overlap_count;  ///< Negative if any are allowed.
  const Overlap* overlaps;
  lanewise_status (*run)(const Call* call);
} Lowering;

typedef struct {
  const char* name;
  const char* needs;  ///< Of the processor.
  int extensions;
  bool is_fused;
  int parameter_count;
  int trace_count;
  int lowering_count;
  const Parameter* parameters;
  const Trace* traces;
  const Lowering* lowerings;  ///< The best first, so that the last needs least.
} Export;

static inline int threads_of(const Call* call) {
  return (int)call->symbols[0];
}

/// `subject` says where the window is, and ends with the name of its axis.
static inline lanewise_status check_window(const Call* call, const char* subject, int64_t begin,
                                           int64_t end, int64_t extent) {
  if (0 <= begin && begin <= end && end <= extent) return LANEWISE_OK;
  return refuse(call->context, LANEWISE_OUT_OF_BOUNDS,
                "%s has %" PRId64 " elements, so the window %" PRId64 ":%" PRId64
                " is out of bounds",
                subject, extent, begin, end);
}

/// Checks the windows within the `count` runs of a loop's body, whose start is `symbol`. If they
/// are linear in that, the first run and the last stand for all.
static inline lanewise_status check_runs(const Call* call, lanewise_status (*check)(const Call*),
                                         int symbol, int64_t first, int64_t step, int64_t count,
                                         bool are_linear) {
  lanewise_status status = LANEWISE_OK;
  const int64_t turns = are_linear ? rt_min(count, 2) : count;
  for (int64_t turn = 0; status == LANEWISE_OK && turn < turns; ++turn) {
    const int64_t run = turn == 0 ? count - 1 : turn - 1;
    call->symbols[symbol] = size_sum(first, size_product(run, step));
    status = check(call);
  }
  return status;
}

/// Gives the offset of a temporary in its block, and moves `end` past it.
static inline int64_t place(int64_t* end, int64_t length, int item_bytes) {
  const int64_t offset = *end;
  const int64_t bytes = size_sum(size_product(rt_max(length, 0), item_bytes), kBlockAlignment - 1);
  *end = size_sum(offset, bytes / kBlockAlignment * kBlockAlignment);
  return offset;
}

static inline lanewise_status check_arguments(const Export* self, const Call* call) {
  int64_t programs = 1;
  for (int at = 0; at < self->parameter_count; ++at) {
    const Parameter* parameter = &self->parameters[at];
    const Argument* argument = &call->arguments[at];
    const char* fault = NULL;
    if (parameter->role == kPrograms) {
      programs = size_product(programs, argument->value);
      if (programs == INT64_MAX) fault = "makes too many programs";
      if (argument->value < 0) fault = "is negative";
    } else if (parameter->role != kScalar) {
      fault = measure(parameter, argument, &call->spans[at]);
    }
    if (fault == NULL && self->is_fused && parameter->role == kWritten &&
        may_repeat_elements(parameter, argument)) {
      fault = "is assigned to, but may repeat its elements";
    }
    if (fault == NULL) continue;
    return refuse(call->context, LANEWISE_BAD_ARGUMENT, "%s: '%s' %s", self->name, parameter->name,
                  fault);
  }
  return LANEWISE_OK;
}

static inline lanewise_status find_trace(const Export* self, const Call* call, int* trace) {
  const char* rule = "";
  for (*trace = 0; *trace < self->trace_count; ++*trace) {
    rule = self->traces[*trace].bind(call);
    if (rule == NULL) return LANEWISE_OK;
  }
  return refuse(call->context, LANEWISE_BAD_ARGUMENT, "%s needs %s", self->name, rule);
}

static inline lanewise_status check_results(const Export* self, const Call* call) {
  const int64_t* wanted = call->shapes;
  for (int at = 0; at < self->parameter_count; ++at) {
    const Parameter* result = &self->parameters[at];
    if (result->role != kResult) continue;
    for (int axis = 0; axis < result->rank; ++axis, ++wanted) {
      const int64_t given = call->arguments[at].shape[axis];
      if (given == *wanted) continue;
      return refuse(call->context, LANEWISE_BAD_ARGUMENT,
                    "%s: axis %d of '%s' needs %" PRId64 " elements, but has %" PRId64, self->name,
                    axis, result->name, *wanted, given);
    }
    for (int other = 0; other < at; ++other) {
      const Parameter* written = &self->parameters[other];
      if (written->role < kWritten || !spans_meet(call->spans[at], call->spans[other])) continue;
      return refuse(call->context, LANEWISE_BAD_ARGUMENT,
                    "%s: '%s' overlaps '%s', and both are written", self->name, result->name,
                    written->name);
    }
  }
  return LANEWISE_OK;
}

static inline bool allows_overlap(const Export* self, const Call* call, const Lowering* lowering,
                                  int first, int second) {
  for (int at = 0; at < lowering->overlap_count; ++at) {
    const Overlap* overlap = &lowering->overlaps[at];
    if (overlap->first != first || overlap->second != second) continue;
    return !overlap->needs_same_elements ||
           have_same_elements(self->parameters, call->arguments, first, second);
  }
  return lowering->overlap_count < 0;
}

static inline bool allows_overlaps(const Export* self, const Call* call, const Lowering* lowering) {
  for (int written = 0; written < self->parameter_count; ++written) {
    if (self->parameters[written].role != kWritten) continue;
    for (int other = 0; other < self->parameter_count; ++other) {
      const Parameter* parameter = &self->parameters[other];
      if (parameter->role != kRead && parameter->role != kWritten) continue;
      const bool meets = other == written ? may_repeat_elements(parameter, &call->arguments[other])
                                          : spans_meet(call->spans[written], call->spans[other]);
      const int first = (int)rt_min(written, other);
      if (meets && !allows_overlap(self, call, lowering, first, written + other - first)) {
        return false;
      }
    }
  }
  return true;
}

/// `trace` is bound. Only the last trace has a lowering for every overlap, so this may bind that.
static inline const Lowering* find_lowering(const Export* self, const Call* call, int trace) {
  const int vector_bytes = this_processor()->vector_bytes;
  for (int at = 0; at < self->lowering_count; ++at) {
    const Lowering* lowering = &self->lowerings[at];
    if (lowering->vector_bytes > vector_bytes || lowering->trace < trace) continue;
    if (!allows_overlaps(self, call, lowering)) continue;
    if (lowering->trace == trace || self->traces[lowering->trace].bind(call) == NULL)
      return lowering;
  }
  return NULL;
}

static inline bool covers_an_input(const Export* self, const Call* call, int result) {
  if (self->parameters[result].role != kResult) return false;
  for (int at = 0; at < result; ++at) {
    if (spans_meet(call->spans[at], call->spans[result])) return true;
  }
  return false;
}

/// A lowering takes its results for fresh memory. So one that is not is computed aside, and copied.
static inline lanewise_status run_lowering(const Export* self, const Call* call,
                                           const Lowering* lowering) {
  int64_t bytes = 0;
  for (int at = 0; at < self->parameter_count; ++at) {
    const Span span = call->spans[at];
    if (covers_an_input(self, call, at)) place(&bytes, (int64_t)(span.end - span.first), 1);
  }
  if (bytes == 0) return lowering->run(call);
  char* block = take_block(kResultsShelf, bytes);
  if (block == NULL) return refuse_for_memory(call->context);
  bytes = 0;
  for (int at = 0; at < self->parameter_count; ++at) {
    if (!covers_an_input(self, call, at)) continue;
    const Span span = call->spans[at];
    const int64_t offset = place(&bytes, (int64_t)(span.end - span.first), 1);
    call->arguments[at].value = address_of(block + offset);
  }
  const lanewise_status status = lowering->run(call);
  for (int at = 0; status == LANEWISE_OK && at < self->parameter_count; ++at) {
    if (!covers_an_input(self, call, at)) continue;
    const Span span = call->spans[at];
    memcpy((void*)span.first, (const void*)call->arguments[at].value, span.end - span.first);
  }
  return_block(kResultsShelf, block);
  return status;
}

static inline lanewise_status begin_call(const Export* self, const Call* call) {
  lanewise_context* context = call->context;
  if (context != NULL) context->message[0] = '\0';
  const bool is_chosen = context != NULL && context->threads != 0;
  call->symbols[0] = is_chosen ? context->threads : this_processor()->threads;
  if (threads_of(call) >= 1 && threads_of(call) <= kRtMostThreads) return LANEWISE_OK;
  return refuse(context, LANEWISE_BAD_ARGUMENT, "%s: %s must be a number from 1 to %d", self->name,
                is_chosen ? "the context's threads" : "LANEWISE_NUM_THREADS", (int)kRtMostThreads);
}

static inline lanewise_status run_call(const Export* self, const Call* call) {
  int trace = 0;
  lanewise_status status = begin_call(self, call);
  if (status != LANEWISE_OK) return status;
  if (this_processor()->vector_bytes < self->lowerings[self->lowering_count - 1].vector_bytes ||
      (self->extensions & ~this_processor()->extensions) != 0) {
    return refuse(call->context, LANEWISE_UNFIT_CPU, "%s needs a processor with %s", self->name,
                  self->needs);
  }
  status = check_arguments(self, call);
  if (status == LANEWISE_OK) status = find_trace(self, call, &trace);
  if (status == LANEWISE_OK) status = self->traces[trace].check_windows(call);
  if (status == LANEWISE_OK) status = check_results(self, call);
  if (status != LANEWISE_OK) return status;
  const Lowering* lowering = find_lowering(self, call, trace);
  if (lowering != NULL) return run_lowering(self, call, lowering);
  return refuse(call->context, LANEWISE_BAD_ARGUMENT, "%s: at these sizes no arrays may overlap",
                self->name);
}

/// Only the sizes and the integers are given. `shapes` has a place for each result that has axes.
static inline lanewise_status find_shapes(const Export* self, const Call* call,
                                          int64_t* const* shapes) {
  int trace = 0;
  lanewise_status status = begin_call(self, call);
  for (int at = 0; status == LANEWISE_OK && at < self->parameter_count; ++at) {
    const Parameter* parameter = &self->parameters[at];
    for (int axis = 0; parameter->role != kResult && axis < parameter->rank; ++axis) {
      if (call->arguments[at].shape[axis] >= 0) continue;
      status = refuse(call->context, LANEWISE_BAD_ARGUMENT, "%s: '%s' has a negative size",
                      self->name, parameter->name);
    }
  }
  if (status == LANEWISE_OK) status = find_trace(self, call, &trace);
  if (status == LANEWISE_OK) status = self->traces[trace].check_windows(call);
  const int64_t* sizes = call->shapes;
  for (int at = 0; status == LANEWISE_OK && at < self->parameter_count; ++at) {
    const Parameter* result = &self->parameters[at];
    if (result->role != kResult || result->rank == 0) continue;
    if (*shapes != NULL) memcpy(*shapes, sizes, sizeof *sizes * (size_t)result->rank);
    sizes += result->rank;
    ++shapes;
  }
  return status;
}
