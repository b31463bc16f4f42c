/* What surrounds each call of the function: errno, the floating-point environment, the locale and the stubs' answers. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "guest.h"

enum { USUAL_X87 = 0x37f, USUAL_MXCSR = 0x1f80, MXCSR_CONTROLS = 0xffc0, SOILED = 32 << 10, DIRT = 0xa5 };
/* In one call of the function, the stubs give this many of their generated answers. */
enum { GENERATED_ANSWERS = 64 };

rp_manner_t rp_manner;
rp_remarks_t rp_remarks;
rp_letters_t rp_latin_1;

static unsigned x87, answers;
static const uint16_t *usual_classes;
static const int32_t *usual_upper, *usual_lower;

int rp_is_strict(void) {
    return rp_manner.kind == RP_STRICT_START || rp_manner.kind == RP_STRICT_END;
}

static void set_floating_point(uint16_t control) {
#ifdef __aarch64__
    (void)control;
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
    __asm__ volatile("fnstcw %0; stmxcsr %1" : "=m"(control), "=m"(vector));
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
        usual_classes = *__ctype_b_loc(), usual_upper = *__ctype_toupper_loc(), usual_lower = *__ctype_tolower_loc();
        *__ctype_b_loc() = rp_latin_1.classes + RP_ZERO_LETTER;
        *__ctype_toupper_loc() = rp_latin_1.upper + RP_ZERO_LETTER;
        *__ctype_tolower_loc() = rp_latin_1.lower + RP_ZERO_LETTER;
        soil_stack();
    }
    rp_end_print();
    answers = errno = 0;
    x87 = rp_manner.kind == RP_X87 ? rp_manner.first : control;
    set_floating_point(x87);
}

/* However the call ended. */
void rp_tidy(void) {
    set_floating_point(USUAL_X87);
    if (!usual_classes) return;
    *__ctype_b_loc() = usual_classes, *__ctype_toupper_loc() = usual_upper, *__ctype_tolower_loc() = usual_lower;
    usual_classes = 0;
}

void rp_end_step(void) {
    if (rp_manner.kind == RP_ERRNO) rp_remarks.error = errno;
    if (!rp_driven && floating_point_changed()) rp_remarks.changed_floating_point = 1;
    rp_tidy();
    rp_merge_twins();
    rp_check();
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
