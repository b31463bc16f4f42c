/* What the guest's parts, and the harness that is generated for a check, know of each other. */
#pragma once
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#if defined __i386__
#define RP_CDECL
#define RP_STDCALL __attribute__((stdcall))
#define RP_FASTCALL __attribute__((fastcall))
#define RP_THISCALL __attribute__((thiscall))
#ifdef RP_WINDOWS
#undef RP_CDECL
#define RP_CDECL __attribute__((callee_pop_aggregate_return(0)))
#endif
#else
#ifdef RP_WINDOWS
#define RP_CDECL __attribute__((ms_abi))
#else
#define RP_CDECL
#endif
#define RP_STDCALL RP_CDECL
#define RP_FASTCALL RP_CDECL
#define RP_THISCALL RP_CDECL
#endif

#ifdef RP_WINDOWS
#define RP_LONG int
#else
#define RP_LONG long
#endif

#if defined RP_WINDOWS && defined __x86_64__
typedef __builtin_ms_va_list rp_list;
#define RP_START __builtin_ms_va_start
#define RP_COPY __builtin_ms_va_copy
#else
typedef va_list rp_list;
#define RP_START va_start
#define RP_COPY va_copy
#endif

#define RP_NULL UINT64_MAX
/* What given memory holds where nothing is declared. It changes with the spare arguments, to show whether it is read. */
#define RP_FILL (rp_spare ? 0x5a : 0xa5)
#define RP_FREED 0xdd
#define RP_COUNT(array) (sizeof(array) / sizeof *(array))

/* As Status in wire.rs. */
enum { RP_RETURNED, RP_CRASHED, RP_HUNG, RP_OVERRAN, RP_WROTE_INPUT, RP_EXITED };
enum { RP_STARVED = 0x80, RP_ALL_FAIL = -1 };
/* As in process.rs. */
enum { RP_WROTE_GLOBALS = 1, RP_UNTYPED = 2, RP_PADDING = 4, RP_TOO_DEEP = 8, RP_REPORTED = 16, RP_STRAYED = 32 };
enum { RP_WIDER = 64, RP_UNFORMATTED = 128, RP_FORMATTED = 256, RP_COMPARED_TWINS = 512 };
enum { RP_USUAL, RP_ERRNO, RP_STRICT_START, RP_STRICT_END, RP_OVERLAP, RP_APART, RP_FIRST_VALUE, RP_X87 };

/* The circumstances of a call. What the numbers mean depends on the kind. */
typedef struct {
    int64_t kind, first, second, shift;
} rp_manner_t;

/* What else a call did. It ends the outcome of a case that returned, where there is any. */
typedef struct {
    uint64_t leaked;
    uint32_t error;
    uint16_t copied_onto_itself, changed_floating_point;
} rp_remarks_t;

/* A copy that stands in for an object that was to be given twice, with what both held before the call. */
typedef struct {
    uint8_t *object, *copy, *before;
    size_t size;
} rp_twin;

typedef struct {
    const char *name;
    void *address;
} rp_offer;

/* The harness. */
extern const char rp_shape[];
extern const int rp_plain, rp_driven;
extern const rp_offer rp_stubs[];
extern void *rp_places[];
void rp_case(void);
void rp_reset_globals(void);
void rp_see_first_value(int global);

/* guest.c: the case, and how it ends. */
extern uint64_t rp_bits[], rp_result, rp_spare;
extern const uint8_t *rp_bytes[];
extern uint32_t rp_length[], rp_notes;
extern uint8_t *rp_out, *rp_out_limit;
extern int rp_is_original;
void *rp_map(size_t size, int shared);
int rp_is_static(const void *pointer);
int rp_is_sanitized(void);
_Noreturn void rp_end(int status, uint64_t value, const char *name);
_Noreturn void rp_miss(uintptr_t target);
void rp_scan_globals(void);
void rp_reset_global(void *start, size_t size);
uint64_t rp_hash(uint64_t hash, const uint8_t *bytes, size_t size);

/* step.c */
extern rp_manner_t rp_manner;
extern rp_remarks_t rp_remarks;
void rp_find_letters(void *c_library);
void rp_see_remarks(void);
void rp_begin_step(unsigned control);
void rp_end_step(void);
void rp_abandon_step(void);
void rp_check_width(intptr_t result);
int rp_draws(void);
uint64_t rp_draw(uint64_t turn, uint64_t low, uint64_t high);

static inline int rp_is_strict(void) {
    return rp_manner.kind == RP_STRICT_START || rp_manner.kind == RP_STRICT_END;
}

/* objects.c: the memory that a case gives. */
extern rp_twin rp_twins[];
extern size_t rp_twin_count;
void rp_clear(void);
uint8_t *rp_guarded(size_t size, size_t margin);
void rp_withdraw(uint8_t *start, size_t size);
void *rp_give(const char *name, int param, size_t count, size_t element, size_t offset, int constant);
void *rp_give_bytes(const char *name, int param, size_t element, int text, int constant);
void *rp_give_nodes(const char *name, size_t count, size_t element, int constant);
void rp_repeat(void *array, size_t built);
void *rp_share(void *own, void *object, size_t size, int writable);
void rp_merge_twins(void);
void *rp_handle(const char *name);
void rp_mark(const char *name, void *start, size_t size, size_t element);
void rp_seal(void);
void rp_check(void);
void rp_check_padding(const void *blanked, size_t size);
int rp_is_live(const void *object);
int rp_is_writable(const void *object);
int rp_is_given(const void *pointer);
int rp_see_known(const void *pointer);
int rp_see_place(const void *pointer);
void rp_see_output(const void *pointer);
void rp_begin_call(void);
int rp_is_reached(const void *object);
int rp_follow(const void *pointer);
void rp_forget(void);
int rp_free_given(void *pointer);
int rp_given_size(const void *pointer, size_t *size);
void rp_scan_given(void);

/* heap.c */
/* Which of a case's allocations fails, from 1; or RP_ALL_FAIL. And whether one has. */
extern int32_t rp_failing, rp_starved;
int rp_fails(void);
void rp_clear_heap(void);
int rp_has_new_blocks(void);
int rp_keep_blocks(void);
void rp_drop_blocks(void);
int rp_is_block(const void *pointer);
void *rp_malloc(size_t size), *rp_calloc(size_t count, size_t size), *rp_realloc(void *old, size_t size);
void rp_free(void *pointer);
void rp_hand_over(const void *pointer);
void rp_reach(const void *pointer);
void rp_scan(const uint8_t *start, size_t size);
void rp_check_heap(void);

/* print.c */
extern const rp_offer rp_printers[];
extern int rp_output_fails;
void rp_end_print(void);
void rp_see_formatted(const char *format, rp_list *arguments);

/* seen.c: what is compared, in the tokens that seen.rs reads. */
void rp_put(const void *bytes, size_t size);
void rp_key(const char *name);
void rp_open(char bracket);
void rp_close(void);
void rp_see_null(void);
void rp_see_int(int64_t value);
void rp_see_uint(uint64_t value);
void rp_see_f32(float value);
void rp_see_f64(double value);
void rp_see_f80(long double value);
void rp_see_bytes(const void *bytes, size_t size);
void rp_see_text(const char *text);
void rp_see_offset(const char *name, int64_t offset);
void rp_see_untyped(void);
uint64_t rp_f32_bits(float value), rp_f64_bits(double value);
void rp_fold(uint8_t *from, uint64_t *history);

/* driver.c */
void rp_drive(void *drive, int param);
void rp_see_files(void);
void rp_clear_files(void);

/* provided.c */
extern const rp_offer rp_provided[];

/* probe.c */
enum { RP_SITES = 1 << 20, RP_LOGGED = 1 << 13 };
enum { RP_QUIET, RP_NEW_READS, RP_ALL_READS };
void rp_probe(void);
void *rp_trace_setup(uintptr_t image, size_t size, uintptr_t text, uintptr_t text_end, uintptr_t cell);
void rp_trace_copy(uintptr_t address, uintptr_t copy);
uintptr_t rp_trace_lookup(uintptr_t address);
uintptr_t rp_trace_enter(uintptr_t address);
int rp_trace_is_text(uintptr_t address);
void rp_trace_begin(uint64_t fuel, int detail, uint32_t serial);
uint64_t *rp_trace_end(uint64_t *record, uint64_t outcome, int abandoned);
void rp_trace_texts(uint64_t left, uint64_t right, const void *keyword, int is_equal);
