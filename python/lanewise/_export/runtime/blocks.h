// Working memory that is kept between calls, because touching fresh pages costs more than most
// kernels do.
#pragma once

#include <stdlib.h>

#include "rt/base.h"

enum { kBlockAlignment = 64, kMostBytesKept = 256 << 20 };

/// A shelf holds at most one block. Each thread of a launch has its own, and so gets the memory
/// that is still in its cache.
enum { kTemporariesShelf, kResultsShelf, kFirstScratchShelf, kShelves = kFirstScratchShelf + 256 };

typedef struct {
  char* block;
} __attribute__((aligned(64))) Shelf;

RT_SHARED Shelf RT_SHARED_NAME(shelves)[kShelves];

/// A block's size is written just before it.
static inline int64_t* header_of(char* block) {
  return (int64_t*)(void*)(block - kBlockAlignment);
}

static inline char* swap_block(int shelf, char* block) {
  return __atomic_exchange_n(&RT_SHARED_NAME(shelves)[shelf].block, block, __ATOMIC_ACQ_REL);
}

static inline void free_block(char* block) {
  if (block != NULL) free(header_of(block));
}

/// Null if there is not enough memory.
static inline char* take_block(int shelf, int64_t bytes) {
  char* kept = shelf < kShelves ? swap_block(shelf, NULL) : NULL;
  if (kept != NULL && *header_of(kept) >= bytes) return kept;
  free_block(kept);
  void* memory = NULL;
  if (bytes > INT64_MAX / 2 ||
      posix_memalign(&memory, kBlockAlignment, (size_t)bytes + kBlockAlignment) != 0) {
    return NULL;
  }
  *(int64_t*)memory = bytes;
  return (char*)memory + kBlockAlignment;
}

static inline void return_block(int shelf, char* block) {
  if (block == NULL) return;
  const bool is_kept = shelf < kShelves && *header_of(block) <= kMostBytesKept;
  free_block(is_kept ? swap_block(shelf, block) : block);
}

__attribute__((destructor)) static void clear_shelves(void) {
  for (int shelf = 0; shelf < kShelves; ++shelf) {
    if (__atomic_load_n(&RT_SHARED_NAME(shelves)[shelf].block, __ATOMIC_RELAXED) == NULL) continue;
    free_block(swap_block(shelf, NULL));
  }
}
