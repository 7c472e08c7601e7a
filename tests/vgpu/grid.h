// Running a kernel, and what a running work-item can ask for. One grid runs at a time, under the runtime's lock.
#pragma once
#include "kernel.h"

#pragma GCC visibility push(hidden)

enum { MAX_BLOCK = 1024, MAX_ARGUMENT_BYTES = 4096, MAX_SHARED_BYTES = 65536 };

struct shape {
  uint32_t items[3]; // in the whole grid; the last group on an axis may be partial
  uint32_t block[3];
};

enum state { READY, AT_WAVE, AT_BARRIER, DONE };

struct item {
  void *stack_pointer;
  uint32_t id[3];
  int index; // within the work-group
  enum state state;
  unsigned turn; // counts wave operations, which alternate between two buffers and so need only one wait each
};

extern struct item *self;
extern uint32_t group_id[3];
extern int wave_size;
extern uint32_t max_groups_yz; // RDNA4 accepts a grid with more groups in y or z, and does not run the rest

static inline int lane(void) { return self->index & (wave_size - 1); }

void run_grid(const struct kernel *, const void *arguments, const struct shape *);
void wait_for(enum state); // AT_WAVE: the rest of the wave; AT_BARRIER: the rest of the work-group
void *dispatch_packet(void);
void *hidden_arguments(void);

#pragma GCC visibility pop
