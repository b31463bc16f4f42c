/* What compilable C may need. A definition is copied only if its name, on the line above it, is used.
   An instruction's name ends in the width of its result. */

// always
// Decompiled by reprove.
#include <stdint.h>
#ifdef __clang__
#pragma clang diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
#pragma GCC optimize("fp-contract=off")
#endif
#define ANYWHERE __attribute__((may_alias, aligned(1)))
typedef uintptr_t uptr;

// u8
typedef uint8_t u8 ANYWHERE;

// i8
typedef int8_t i8 ANYWHERE;

// u16
typedef uint16_t u16 ANYWHERE;

// i16
typedef int16_t i16 ANYWHERE;

// u32
typedef uint32_t u32 ANYWHERE;

// i32
typedef int32_t i32 ANYWHERE;

// u64
typedef uint64_t u64 ANYWHERE;

// i64
typedef int64_t i64 ANYWHERE;

// u128
#ifdef __SIZEOF_INT128__
typedef unsigned __int128 u128 ANYWHERE;
#else
typedef uint64_t u128 __attribute__((vector_size(16))) ANYWHERE;
#endif

// i128
typedef __int128 i128 ANYWHERE;

// f32
typedef float f32 ANYWHERE;

// f64
typedef double f64 ANYWHERE;

// f80
typedef long double f80 ANYWHERE;

// f128
typedef long double f128 ANYWHERE;

// HIDDEN
#define HIDDEN __attribute__((visibility("hidden")))

// BITCAST
#define BITCAST(to, from, value) ((union { from in; to out; }){.in = (value)}.out)

// LOW_BYTES
#define LOW_BYTES(type, size, value) ((type)(value) & (((type)1 << 8 * size) - 1))

// SIGN_EXTEND
#define SIGN_EXTEND(type, size, value) \
    ((((type)(value) & (((type)1 << 8 * size) - 1)) ^ (type)1 << (8 * size - 1)) - ((type)1 << (8 * size - 1)))

// LOAD
#define LOAD(type, size, address) ({ type loaded = 0; __builtin_memcpy(&loaded, (void *)(address), size); loaded; })

// STORE
#define STORE(type, size, address, value) __builtin_memcpy((void *)(address), &(type){value}, size)

// CALL
#define CALL(type, function) ((type)(volatile uptr){function})

// UNSEEN
#define UNSEEN(address) ((volatile uptr){address})

// NULL
#define NULL ((void *)0)

// ADD_OVERFLOWS
#define ADD_OVERFLOWS(type, a, b) __builtin_add_overflow((type)(a), (type)(b), &(type){0})

// SUBTRACT_OVERFLOWS
#define SUBTRACT_OVERFLOWS(type, a, b) __builtin_sub_overflow((type)(a), (type)(b), &(type){0})

// X87_ROUND
#define X87_ROUND(value, direction) \
    (((direction) & 3) == 3 ? __builtin_truncl(value) : ((direction) & 3) == 2 ? __builtin_ceill(value) : \
     ((direction) & 3) == 1 ? __builtin_floorl(value) : __builtin_rintl(value))

// IS_NAN
#define IS_NAN(value) (__builtin_isnan(value) != 0)

// COUNT_ONES
#define COUNT_ONES(value) ({ \
    uint64_t ones = (value); \
    ones -= ones >> 1 & 0x5555555555555555; \
    ones = (ones & 0x3333333333333333) + (ones >> 2 & 0x3333333333333333); \
    ((ones + (ones >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56; })

// LEADING_ZEROS
#define LEADING_ZEROS(width, value) ((value) ? __builtin_clzll(value) - (64 - width) : width)

// THREAD_BLOCK
static u8 thread_block[8192];
#define THREAD_BLOCK ((uptr)thread_block + 4096)

// THREAD_POINTER
#define THREAD_POINTER ((uptr)__builtin_thread_pointer())

// STACK_ARGUMENTS
#if defined __x86_64__
#define STACK_ARGUMENTS(list) ((uptr)list[0].overflow_arg_area)
#elif defined __aarch64__
#define STACK_ARGUMENTS(list) ((uptr)list.__stack)
#else
#define STACK_ARGUMENTS(list) ((uptr)list)
#endif

// IN_MEMORY
// On i386, a function with this result gets its address before its other arguments, and takes that off the stack.
typedef struct {} IN_MEMORY;

// RESULT_ADDRESS
#define RESULT_ADDRESS(first) (*(volatile uptr *)((uptr)&first - sizeof(uptr)))

// RESULT_IN_MEMORY
#define RESULT_IN_MEMORY() ((IN_MEMORY){})

// CALL_FOR_STRUCT
// The array makes the compiler put the stack pointer back, whatever the callee takes off.
#define CALL_FOR_STRUCT(call) ({ \
    char spare[(volatile int){16}]; \
    volatile uptr spare_address = (uptr)spare; \
    call; })

// SYSTEM_CALL
// As the instruction: an error comes back as its negated number, and errno stays as it was.
long library_syscall(long, ...) __asm__("syscall");
int *library_errno(void) __asm__("__errno_location");
#define SYSTEM_CALL(...) ({ \
    int old_errno = *library_errno(); \
    long answer = library_syscall(__VA_ARGS__); \
    if (answer == -1) answer = -*library_errno(); \
    *library_errno() = old_errno; \
    (uptr)answer; })

// NOT_REBUILT
#define NOT_REBUILT(cause) __builtin_trap()

// LOCK
#define LOCK() ((void)0)

// UNLOCK
#define UNLOCK() ((void)0)

// invalidInstructionException_64
#define invalidInstructionException_64() (__builtin_trap(), 0)

// invalidInstructionException_32
#define invalidInstructionException_32() (__builtin_trap(), 0)

// LANES
typedef union {
    u128 all;
    uint8_t ub[16]; int8_t sb[16]; uint16_t uw[8]; int16_t sw[8]; uint32_t ud[4]; int32_t sd[4]; uint64_t uq[2];
    float f[4]; double d[2];
} Vector;
// Defines a vector instruction by what lane `i` of its result is, from its operands `a`, `b` and `n`.
#define LANES(name, lanes, value) static u128 name##_all(u128 first, u128 second, unsigned n) { \
    Vector a = {first}, b = {second}, out = {0}; \
    for (unsigned i = 0; i < sizeof out.lanes / sizeof out.lanes[0]; i++) out.lanes[i] = value; \
    return (void)a, (void)b, (void)n, out.all; }

// CLAMP
#define CLAMP(value, low, high) ((value) < low ? low : (value) > high ? high : (value))

// pshuflw_128
LANES(pshuflw, uw, b.uw[i < 4 ? n >> 2 * i & 3 : i])
#define pshuflw_128(a, b, n) pshuflw_all(a, b, n)

// pshufhw_128
LANES(pshufhw, uw, b.uw[i < 4 ? i : 4 + (n >> 2 * (i - 4) & 3)])
#define pshufhw_128(a, b, n) pshufhw_all(a, b, n)

// pshufb_128
LANES(pshufb, ub, b.ub[i] & 0x80 ? 0 : a.ub[b.ub[i] & 15])
#define pshufb_128(a, b) pshufb_all(a, b, 0)

// psllw_128
LANES(psllw, uw, b.uq[0] > 15 ? 0 : a.uw[i] << b.uq[0])
#define psllw_128(a, b) psllw_all(a, b, 0)

// psraw_128
LANES(psraw, sw, a.sw[i] >> (b.uq[0] > 15 ? 15 : b.uq[0]))
#define psraw_128(a, b) psraw_all(a, b, 0)

// pmulhw_128
LANES(pmulhw, sw, a.sw[i] * b.sw[i] >> 16)
#define pmulhw_128(a, b) pmulhw_all(a, b, 0)

// pmulhuw_128
LANES(pmulhuw, uw, (uint32_t)a.uw[i] * b.uw[i] >> 16)
#define pmulhuw_128(a, b) pmulhuw_all(a, b, 0)

// pmaddwd_128
LANES(pmaddwd, ud, (uint32_t)(a.sw[2 * i] * b.sw[2 * i]) + a.sw[2 * i + 1] * b.sw[2 * i + 1])
#define pmaddwd_128(a, b) pmaddwd_all(a, b, 0)

// packssdw_128
LANES(packssdw, sw, CLAMP(i < 4 ? a.sd[i] : b.sd[i - 4], -32768, 32767))
#define packssdw_128(a, b) packssdw_all(a, b, 0)

// packsswb_128
LANES(packsswb, sb, CLAMP(i < 8 ? a.sw[i] : b.sw[i - 8], -128, 127))
#define packsswb_128(a, b) packsswb_all(a, b, 0)

// psadbw_128
LANES(psadbw, uq, ({ int sum = 0; for (unsigned k = 8 * i; k < 8 * i + 8; k++) sum += __builtin_abs(a.ub[k] - b.ub[k]); sum; }))
#define psadbw_128(a, b) psadbw_all(a, b, 0)

// paddsb_128
LANES(paddsb, sb, CLAMP(a.sb[i] + b.sb[i], -128, 127))
#define paddsb_128(a, b) paddsb_all(a, b, 0)

// psubsb_128
LANES(psubsb, sb, CLAMP(a.sb[i] - b.sb[i], -128, 127))
#define psubsb_128(a, b) psubsb_all(a, b, 0)

// paddsw_128
LANES(paddsw, sw, CLAMP(a.sw[i] + b.sw[i], -32768, 32767))
#define paddsw_128(a, b) paddsw_all(a, b, 0)

// psubsw_128
LANES(psubsw, sw, CLAMP(a.sw[i] - b.sw[i], -32768, 32767))
#define psubsw_128(a, b) psubsw_all(a, b, 0)

// paddusb_128
LANES(paddusb, ub, CLAMP(a.ub[i] + b.ub[i], 0, 255))
#define paddusb_128(a, b) paddusb_all(a, b, 0)

// psubusb_128
LANES(psubusb, ub, CLAMP(a.ub[i] - b.ub[i], 0, 255))
#define psubusb_128(a, b) psubusb_all(a, b, 0)

// paddusw_128
LANES(paddusw, uw, CLAMP(a.uw[i] + b.uw[i], 0, 65535))
#define paddusw_128(a, b) paddusw_all(a, b, 0)

// psubusw_128
LANES(psubusw, uw, CLAMP(a.uw[i] - b.uw[i], 0, 65535))
#define psubusw_128(a, b) psubusw_all(a, b, 0)

// maxps_128
LANES(maxps, f, a.f[i] > b.f[i] ? a.f[i] : b.f[i])
#define maxps_128(a, b) maxps_all(a, b, 0)

// minps_128
LANES(minps, f, a.f[i] < b.f[i] ? a.f[i] : b.f[i])
#define minps_128(a, b) minps_all(a, b, 0)

// divps_128
LANES(divps, f, a.f[i] / b.f[i])
#define divps_128(a, b) divps_all(a, b, 0)

// sqrtps_128
LANES(sqrtps, f, __builtin_sqrtf(b.f[i]))
#define sqrtps_128(a, b) sqrtps_all(a, b, 0)

// maxpd_128
LANES(maxpd, d, a.d[i] > b.d[i] ? a.d[i] : b.d[i])
#define maxpd_128(a, b) maxpd_all(a, b, 0)

// minpd_128
LANES(minpd, d, a.d[i] < b.d[i] ? a.d[i] : b.d[i])
#define minpd_128(a, b) minpd_all(a, b, 0)

// divpd_128
LANES(divpd, d, a.d[i] / b.d[i])
#define divpd_128(a, b) divpd_all(a, b, 0)

// sqrtpd_128
LANES(sqrtpd, d, __builtin_sqrt(b.d[i]))
#define sqrtpd_128(a, b) sqrtpd_all(a, b, 0)

// movmskps_32
#define movmskps_32(old, v) (u32)(((v) >> 31 & 1) | ((v) >> 62 & 2) | ((v) >> 93 & 4) | ((v) >> 124 & 8))

// movmskpd_32
#define movmskpd_32(old, v) (u32)(((v) >> 63 & 1) | ((v) >> 126 & 2))
