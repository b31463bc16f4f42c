// Things that a decompiler is apt to get silently wrong, each with a result that is printed.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))

struct pair { long count; double mean; };
struct big { int cells[9]; };

static jmp_buf escape;
static __thread int depth = 3;
static int started, hits;
static const char *const names[] = {"north", "east", "south", "west"};

__attribute__((constructor)) static void start(void) { started = 41; }

KEPT int is_not_below(double a, double b) { return !(a < b) | (a != a) << 1; }
KEPT int is_negated_below(int x) { return (int)(0u - x) < 0; }
KEPT static struct pair both(long count, double sum) { return (struct pair){count + 1, sum / count}; }
KEPT int corner(struct big grid) { return grid.cells[0] * grid.cells[8]; }
KEPT int descend(int by) { return depth += by; }
#ifdef __aarch64__
KEPT int hit(int by) { __atomic_store_n(&hits, __atomic_load_n(&hits, __ATOMIC_ACQUIRE) + by, __ATOMIC_RELEASE); return by; }
#else
KEPT int hit(int by) { return __atomic_add_fetch(&hits, by, __ATOMIC_SEQ_CST); }
#endif
KEPT void leave(int code) { longjmp(escape, code); }

KEPT long total(int count, ...) {
    va_list rest;
    va_start(rest, count);
    long sum = 0;
    while (count--) sum = sum * 3 + va_arg(rest, int);
    va_end(rest);
    return sum;
}

KEPT int act(unsigned what, int x) {
    switch (what) {
    case 0: return x + 7;
    case 1: return x * 5;
    case 2: return puts(names[x & 3]) > 0;
    case 3: return x / 3;
    case 4: return descend(x);
    case 5: return x ^ 99;
    default: return -1;
    }
}

KEPT static void show(struct big grid) { printf("%d %d\n", grid.cells[0], grid.cells[8]); }
static void (*volatile shower)(struct big) = show;

KEPT void say(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    vprintf(format, rest);
    va_end(rest);
}

static int order(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

int main(int count, char **words) {
    qsort(words + 1, count - 1, sizeof *words, order);
    for (int at = 1; at < count; at++) {
        double number = strtod(words[at], 0);
        int whole = strtol(words[at], 0, 0);
        struct pair pair = both(at, number);
        struct big grid = {{at, [8] = whole & 255}};
        printf("%s %d %d %ld %g %d\n", words[at], is_not_below(number, 1), is_negated_below(whole), pair.count, pair.mean, corner(grid));
        say("%d %d %d %d %d %d %d %d %d\n", act(at - 1, whole & 63), hit(at), 3, 4, 5, 6, 7, 8, at);
        shower(grid);
    }
    fprintf(stdout, "%ld %d\n", total(9, 1, 2, 3, 4, 5, 6, 7, 8, count), started);
    int code = setjmp(escape);
    if (!code) leave(count);
    return code;
}
