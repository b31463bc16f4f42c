// A library with state that its functions share, and with each kind of export.
#include <string.h>

int tally_limit = 100;
static int total;

static int add(int a, int b) { return a + b; }
static int times(int a, int b) { return a * b; }
static const struct { const char *name; int (*run)(int, int); } steps[] = {{"add", add}, {"times", times}, {0, 0}};

int tally_step(const char *name, int by) {
    for (int at = 0; steps[at].name; at++) {
        if (strcmp(steps[at].name, name) == 0) total = steps[at].run(total, by);
    }
    return total > tally_limit;
}

int tally_debug(void) { return total; }
int tally_peek(void) __attribute__((weak, alias("tally_debug")));

__attribute__((symver("tally_scale@TALLY_1"))) int scale_old(int x) { return x * 10; }
__attribute__((symver("tally_scale@@TALLY_2"))) int scale_new(int x) { return x * 0x3039; }
