/* Steps a model on an emulated Cortex-M4. It prints the instructions a step, the stack's bytes, and the last output.
 * "contestant.h" defines `check`, which returns 0 if all is well, and `step`. */
#include <stdint.h>
#include <stdio.h>

#include "contestant.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define TICK_CONTROL REGISTER(0xE000E010)
#define TICK_RELOAD REGISTER(0xE000E014)
#define TICKS_LEFT REGISTER(0xE000E018)

/* Under -icount shift=0 an instruction takes a nanosecond, and the board's clock runs at 25 MHz. */
enum { STEPS = 100, INSTRUCTIONS_A_TICK = 40, PAINTED_WORDS = 16384, PAINT = 0x5A5A5A5A };

extern void _start(void);

static void reset(void) {
  COPROCESSOR_ACCESS |= 0xFU << 20; /* turns the floating-point unit on */
  _start();
}

__attribute__((section(".vectors"))) void (*const vectors[])(void) = {(void (*)(void))0x20010000, reset};

int main(void) {
  static float input[INPUTS], output[1];
  if (check()) return 1;
  volatile uint32_t *top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (int i = 1; i <= PAINTED_WORDS; ++i) top[-i] = PAINT;
  TICK_RELOAD = 0xFFFFFF;
  TICK_CONTROL = 5;
  while (!TICKS_LEFT) {
  }
  const uint32_t before = TICKS_LEFT;
  for (int t = 0; t < STEPS; ++t) {
    input[t % INPUTS] = (float)(t % 7 - 3) / 2;
    step(input, output);
  }
  const uint32_t ticks = before - TICKS_LEFT;
  int used = PAINTED_WORDS;
  while (used > 0 && top[-used] == PAINT) --used;
  printf("%lu %d %ld\n", (unsigned long)ticks * INSTRUCTIONS_A_TICK / STEPS, 4 * used, (long)(output[0] * 1e6f));
  return 0;
}
