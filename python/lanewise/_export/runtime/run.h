// Runs one stage, and puts what it prints and why it fails into words.
#pragma once

#include "blocks.h"
#include "rt/float_mode.h"
#include "sizes.h"
#include "stage.h"

typedef struct {
  lanewise_context* context;
  const Stage* stage;
  const Variant* variant;
  const int64_t* words;
  int32_t stop;
  int lacks_memory;
} Run;

static inline lanewise_status refuse_for_memory(lanewise_context* context) {
  return refuse(context, LANEWISE_OUT_OF_MEMORY, "there is not enough memory");
}

static inline RtStatus stop_for_memory(Run* run) {
  RT_STORE(run->lacks_memory, 1);
  RT_STORE(run->stop, 1);
  return kRtInterrupted;
}

static void report(RtTask* task) {
  Run* run = (Run*)task->context;
  const Site* site = &run->stage->sites[task->site];
  if (!print_site(run->context, site, task->details)) stop_for_memory(run);
}

static RtStatus run_box(void* host, int seat, RtTask* task) {
  Run* run = (Run*)host;
  const int64_t bytes = run->variant->scratch_bytes;
  char* scratch = bytes != 0 ? take_block(kFirstScratchShelf + seat, bytes) : NULL;
  if (bytes != 0 && scratch == NULL) return stop_for_memory(run);
  task->stop = &run->stop;
  task->report = report;
  task->context = run;
  const uint64_t mode = rt_use_default_float_mode();
  const RtStatus status = run->variant->kernel(run->words, task, scratch);
  rt_restore_float_mode(mode);
  return_block(kFirstScratchShelf + seat, scratch);
  return status;
}

/// `words` start with the grid.
static inline lanewise_status run_stage(lanewise_context* context, int threads, const Stage* stage,
                                        const int64_t* words) {
  if (words[0] <= 0 || words[1] <= 0 || words[2] <= 0) return LANEWISE_OK;
  Choice choice;
  if (!choose(stage, words, &choice)) return refuse_for_memory(context);
  if (choice.variant == kFallback) return run_stage(context, threads, stage->fallback, words);
  const Variant* variant = &stage->variants[choice.variant];
  Run run = {context, stage, variant, words, 0, 0};
  int64_t box[3];
  for (int axis = 0; axis < 3; ++axis) box[axis] = size_product(words[axis], stage->slices[axis]);
  if (size_product(size_product(box[0], box[1]), box[2]) == INT64_MAX) {
    return refuse(context, LANEWISE_BAD_ARGUMENT, "the grid has too many threads");
  }
  const RtGrid grid = {box, stage->axis_order, variant->granule, variant->width, stage->by_columns};
  RtLaunch launch = {grid, stage->traits, &run.stop, run_box, &run, NULL, NULL};
  if (context != NULL) {
    launch.parallel_for = context->parallel_for;
    launch.user = context->user;
  }
  RtTask failure;
  double* rate = &stage->history->rates[choice.variant];
  const RtStatus status = rt_launch(&launch, threads, choice.operations, rate, &failure);
  if (run.lacks_memory != 0) return refuse_for_memory(context);
  if (status != kRtFailed) return LANEWISE_OK;
  const Site* site = &stage->sites[failure.site];
  if (context != NULL) {
    format_site(context->message, sizeof context->message, site->text, failure.details);
  }
  return site->status;
}
