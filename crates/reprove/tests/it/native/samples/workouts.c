/* Functions that each lean on one thing that compilable C must get right. `check` prints what they do. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

struct span {
    const char *start;
    long length;
};
#define PRIVATE static __attribute__((noinline))
static const char *const words[] = {"zero", "one", "two", "three"};
static int calls;

PRIVATE int next(int x) { return x * 3 + 1; }
PRIVATE int odd(int x) { return x % 2 != 0; }
PRIVATE float mean(const float *values, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum / count;
}
PRIVATE struct span skip(const char *text, int n) { return (struct span){text + n, (long)strlen(text) - n}; }
static int (*const steps[])(int) = {next, odd};

double work(int n, double scale, char *out) {
    int history[40] = {0, 0, 2, 0};
    for (int i = 4; i <= n; i++) history[i] = history[i - 1] + history[i - 2] + history[i - 3] - history[i - 4];
    float values[n + 1];
    for (int i = 0; i <= n; i++) values[i] = (signed char)(history[i] * 37) / 4.0f;
    struct span rest = skip(words[n & 3], 1);
    long mixed = n;
    switch (n % 7) {
    case 0: mixed = next(n) + next(mixed << 3) / -5; break;
    case 1: mixed = steps[n >> 1 & 1](n); break;
    case 2: mixed = toupper(*rest.start); break;
    case 3: mixed = (unsigned short)(n * 9973) >> 3; break;
    case 4: mixed = -0x80000000l / (n + 1); break;
    case 5: mixed = rest.length << 40; break;
    }
    sprintf(out, "%s %ld %.3f %d %d", rest.start, mixed, scale * n, history[n], ++calls);
    return mean(values, n + 1) * scale;
}
