// Runs a grid one work-group at a time. If its work-items wait for each other, each one is a fiber.
#include "grid.h"

#include <stddef.h>

enum { STACK_BYTES = (256 << 10) + 4096 + 320 }; // uneven, to keep the stacks out of each other's cache and TLB sets

struct item *self;
uint32_t group_id[3];
int wave_size;
uint32_t max_groups_yz;

static struct item items[MAX_BLOCK];
static int item_count;
static const struct kernel *kernel;
static const void *arguments;
static void *host_stack_pointer;

// HSA's dispatch packet and code object version 5's hidden arguments, as far as AMD's device libraries read them.
static struct {
  uint16_t header, dimensions, block[3], reserved;
  uint32_t items[3];
  char rest[40];
} packet __attribute__((aligned(64))) = {.dimensions = 3};

static struct {
  uint32_t whole_groups[3];
  uint16_t block[3], remainder[3];
  char offsets[40];
  uint16_t dimensions;
  char rest[190];
} hidden __attribute__((aligned(64))) = {.dimensions = 3};

void *dispatch_packet(void) { return &packet; }
void *hidden_arguments(void) { return &hidden; }

// Pushes the callee-saved registers, moves to another stack, and pops that stack's.
enum { SAVED_REGISTERS = 6 };
__attribute__((visibility("hidden"))) void switch_stack(void **save, void *load);
__asm__(".pushsection .text\n"
        "switch_stack:\n"
        "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "  ret\n"
        ".popsection");

// Wakes the items in [first, end) that wait in this state, and returns the first of them.
static struct item *release(enum state state, int first, int end) {
  struct item *woken = NULL;
  for (int i = end - 1; i >= first; i--)
    if (items[i].state == state) {
      items[i].state = READY;
      woken = &items[i];
    }
  return woken;
}

// A wave runs as far as it can before the next one starts, so that a missing barrier shows.
static struct item *next_item(void) {
  int first = self->index - lane();
  int end = first + wave_size < item_count ? first + wave_size : item_count;
  for (int i = self->index + 1; i < end; i++)
    if (items[i].state == READY) return &items[i];
  struct item *woken = release(AT_WAVE, first, end);
  if (woken) return woken;
  for (int i = end; i < item_count; i++)
    if (items[i].state == READY) return &items[i];
  return release(AT_BARRIER, 0, item_count);
}

void wait_for(enum state state) {
  struct item *waiting = self;
  waiting->state = state;
  self = next_item();
  if (self != waiting) switch_stack(&waiting->stack_pointer, self ? self->stack_pointer : host_stack_pointer);
}

static void fiber(void) {
  kernel->entry(arguments);
  wait_for(DONE);
}

// A stack from which switch_stack() returns into fiber().
static void *new_stack(int index) {
  static char stacks[MAX_BLOCK][STACK_BYTES] __attribute__((aligned(64)));
  void **top = (void **)(stacks[index] + STACK_BYTES);
  top[-2] = fiber;
  return top - 2 - SAVED_REGISTERS;
}

static void run_group(void) {
  uint32_t size[3];
  for (int d = 0; d < 3; d++) size[d] = group_id[d] < hidden.whole_groups[d] ? hidden.block[d] : hidden.remainder[d];
  item_count = 0;
  for (uint32_t z = 0; z < size[2]; z++)
    for (uint32_t y = 0; y < size[1]; y++)
      for (uint32_t x = 0; x < size[0]; x++) {
        self = &items[item_count];
        *self = (struct item){.id = {x, y, z}, .index = item_count++};
        if (kernel->synchronizes)
          self->stack_pointer = new_stack(self->index);
        else
          kernel->entry(arguments);
      }
  if (kernel->synchronizes) {
    self = items;
    switch_stack(&host_stack_pointer, self->stack_pointer);
  }
}

void run_grid(const struct kernel *to_run, const void *its_arguments, const struct shape *shape) {
  uint32_t groups[3];
  kernel = to_run;
  arguments = its_arguments;
  for (int d = 0; d < 3; d++) {
    packet.items[d] = shape->items[d];
    packet.block[d] = hidden.block[d] = shape->block[d];
    hidden.whole_groups[d] = shape->items[d] / shape->block[d];
    hidden.remainder[d] = shape->items[d] % shape->block[d];
    groups[d] = hidden.whole_groups[d] + (hidden.remainder[d] > 0);
    if (d > 0 && groups[d] > max_groups_yz) groups[d] = max_groups_yz;
  }
  for (group_id[2] = 0; group_id[2] < groups[2]; group_id[2]++)
    for (group_id[1] = 0; group_id[1] < groups[1]; group_id[1]++)
      for (group_id[0] = 0; group_id[0] < groups[0]; group_id[0]++) run_group();
}
