/* What surrounds each call of the function: errno, the floating-point environment, the locale and the stubs' answers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "guest.h"

enum { USUAL_X87 = 0x37f, USUAL_MXCSR = 0x1f80, MXCSR_CONTROLS = 0xffc0, SOILED = 32 << 10, DIRT = 0xa5 };
/* In one call of the function, the stubs give this many of their generated answers. */
enum { GENERATED_ANSWERS = 64 };

/* <ctype.h>'s tables run from -128 to 255. */
enum { CLASSES, UPPER, LOWER, TABLES, ZERO = 128, LETTERS = 384, CASE_BIT = 0x20, TIMES_SIGN = 0xd7 };

rp_manner_t rp_manner;
rp_remarks_t rp_remarks;

/* `x87` is the control word that is loaded. */
static unsigned x87 = USUAL_X87, answers;
/* Where the C library keeps each table; its own; and those of Latin-1, which need not be installed. */
static const void **tables[TABLES], *usual_tables[TABLES];
static uint16_t classes[LETTERS];
static int32_t upper[LETTERS], lower[LETTERS];

/* A letter is in the tables as an unsigned char and as a signed one. */
static void add_letter(int letter, int like) {
    for (int place = letter - ZERO; place < LETTERS; place += 2 * ZERO)
        classes[place] = classes[ZERO + like], upper[place] = letter & ~CASE_BIT, lower[place] = letter | CASE_BIT;
}

void rp_find_letters(void *c_library) {
    static const char *const names[] = {"__ctype_b_loc", "__ctype_toupper_loc", "__ctype_tolower_loc"};
    for (int i = 0; i < TABLES; i++) {
        const void **(*find)(void) = dlsym(c_library, names[i]);
        if (find && *find()) tables[i] = find(), usual_tables[i] = *tables[i];
    }
    memcpy(classes, (const uint16_t *)usual_tables[CLASSES] - ZERO, sizeof classes);
    memcpy(upper, (const int32_t *)usual_tables[UPPER] - ZERO, sizeof upper);
    memcpy(lower, (const int32_t *)usual_tables[LOWER] - ZERO, sizeof lower);
    for (int capital = 0xc0; capital <= 0xde; capital++)
        if (capital != TIMES_SIGN) add_letter(capital, 'Z'), add_letter(capital | CASE_BIT, 'z');
}

static void restore_letters(void) {
    for (int i = 0; i < TABLES; i++) *tables[i] = usual_tables[i];
}

static void set_floating_point(uint16_t control) {
    x87 = control;
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, xzr");
#else
    uint32_t vector = USUAL_MXCSR;
    __asm__ volatile("emms; fnclex; fldcw %0; ldmxcsr %1" : : "m"(control), "m"(vector));
#endif
}

static int floating_point_changed(void) {
#ifdef __aarch64__
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control != 0;
#else
    enum { X87_CONTROLS = 0xf3f };
    uint16_t control;
    uint32_t vector;
    __asm__ volatile("emms; fnstcw %0; stmxcsr %1" : "=m"(control), "=m"(vector));
    return (control ^ x87) & X87_CONTROLS || (vector & MXCSR_CONTROLS) != USUAL_MXCSR;
#endif
}

static __attribute__((noinline)) void soil_stack(void) {
    uint8_t below[SOILED];
    memset(below, DIRT, sizeof below);
    __asm__ volatile("" : : "r"(below) : "memory");
}

void rp_begin_step(unsigned control) {
    if (rp_is_strict()) {
        *tables[CLASSES] = classes + ZERO, *tables[UPPER] = upper + ZERO, *tables[LOWER] = lower + ZERO;
        soil_stack();
    }
    rp_end_print();
    answers = 0;
    errno = rp_manner.kind == RP_ERRNO && rp_manner.first ? ENOTTY : 0;
    if (rp_manner.kind == RP_X87) control = rp_manner.first;
    if (control != x87) set_floating_point(control);
}

void rp_abandon_step(void) {
    set_floating_point(USUAL_X87);
    restore_letters();
}

void rp_end_step(void) {
    if (rp_manner.kind == RP_ERRNO) rp_remarks.error = errno;
    int changed = floating_point_changed();
    if (changed && !rp_driven) rp_remarks.changed_floating_point = 1;
    if (changed || x87 != USUAL_X87) set_floating_point(USUAL_X87);
    if (rp_is_strict()) restore_letters();
    if (rp_twin_count) rp_merge_twins();
    rp_check();
}

static __attribute__((noinline)) void put_remarks(void) {
    static const char separator[] = "; ";
    char text[512], *end = text;
    const char *error = strerrorname_np(rp_remarks.error);
    if (rp_remarks.changed_floating_point) end = stpcpy(end, "; left the rounding or the precision of floating point changed");
    if (rp_remarks.error && error) end += sprintf(end, "; set errno to %s", error);
    if (rp_remarks.error && !error) end += sprintf(end, "; set errno to %d", rp_remarks.error);
    if (rp_remarks.copied_onto_itself) end = stpcpy(end, "; gave memcpy two ranges that overlap");
    if (rp_remarks.leaked) end += sprintf(end, "; leaked %llu bytes", (unsigned long long)rp_remarks.leaked);
    const char *start = text + strlen(separator);
    if (rp_plain) rp_put(start, end - start);
    else rp_key("it also"), rp_see_text(start);
}

void rp_see_remarks(void) {
    if (rp_remarks.leaked || rp_remarks.error || rp_remarks.copied_onto_itself || rp_remarks.changed_floating_point) put_remarks();
}

/* A 32-bit result leaves the register's upper half empty, or a copy of its sign. */
void rp_check_width(intptr_t result) {
    if (!rp_spare && result != (int32_t)result && (uintptr_t)result != (uint32_t)result) rp_notes |= RP_WIDER;
}

/* A loop that waits for another answer would never end on a few that repeat, so in time they are drawn instead. */
int rp_draws(void) {
    return ++answers > GENERATED_ANSWERS;
}

/* From `low` to `high`, of either sign, and often 0, 1 or -1 since those end loops. */
uint64_t rp_draw(uint64_t turn, uint64_t low, uint64_t high) {
    uint64_t bits = rp_hash(1, (const uint8_t *)&turn, sizeof turn), style = bits >> 40, span = high - low + 1;
    bits ^= bits >> 32;
    uint64_t small = style % 4 == 0 ? bits % 3 - 1 : bits >> (style / 4 % 64);
    if (style % 4 < 3 && small - low <= high - low) return small;
    return low + (span ? bits % span : bits);
}
