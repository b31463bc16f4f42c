/* The imports that the guest provides: a heap for every side, and for Windows code the part of the C library that
 * only computes. Each name starts with its kind, which image.rs reads. */
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "guest.h"

#ifdef __i386__
#define API
#else
#define API RP_CDECL
#endif

static API void *heap_new(size_t size) { return rp_malloc(size); }
static API void *heap_malloc(size_t size) { return rp_fails() ? 0 : rp_malloc(size); }
static API void *heap_calloc(size_t count, size_t size) { return rp_fails() ? 0 : rp_calloc(count, size); }
static API void *heap_realloc(void *old, size_t size) { return (size || !old) && rp_fails() ? 0 : rp_realloc(old, size); }
static API void heap_free(void *block) { rp_free(block); }

static API void *heap_reallocarray(void *old, size_t count, size_t size) {
    return __builtin_mul_overflow(count, size, &size) ? 0 : heap_realloc(old, size);
}

/* `delete`, for the C++ library, which frees what a file's inline code has allocated. The sanitizers have their own. */
void _ZdlPv(void *block) {
    if (rp_is_block(block) || !rp_is_sanitized()) rp_free(block);
    else ((void (*)(void *))dlsym(RTLD_NEXT, "_ZdlPv"))(block);
}

static API void *heap_strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    return rp_fails() ? 0 : memcpy(rp_calloc(length + 1, 1), text, length);
}

static API void *heap_strdup(const char *text) { return heap_strndup(text, SIZE_MAX); }

/* Compilers copy a struct onto itself this way, so one address twice is let by. */
static API void *heap_memcpy(char *to, const char *from, size_t size) {
    size_t distance = to > from ? to - from : from - to;
    int is_watched = rp_is_strict() || (rp_manner.kind == RP_OVERLAP && rp_is_original);
    if (is_watched && distance && distance < size) rp_remarks.copied_onto_itself = 1;
    return memmove(to, from, size);
}

static uint64_t word_at(const char *text, size_t size, size_t at) {
    uint64_t word = 0;
    if (at < size) memcpy(&word, text + at, size - at < 8 ? size - at : 8);
    return word;
}

/* Logs the first eight-byte word in which the two differ, so that the search can aim at it. */
static void log_difference(const char *left, size_t left_size, const char *right, size_t right_size, int folds) {
    uint64_t a = 0, b = 0;
    int is_equal = 1;
    for (size_t at = 0; is_equal && (at < left_size || at < right_size); at += 8) {
        a = word_at(left, left_size, at), b = word_at(right, right_size, at);
        is_equal = folds ? !strncasecmp((char *)&a, (char *)&b, 8) : a == b;
    }
    const char *keyword = 0;
    if (rp_is_static(left) && !rp_is_static(right) && left_size) keyword = left;
    if (rp_is_static(right) && !rp_is_static(left) && right_size) keyword = right;
    rp_trace_texts(is_equal ? 0 : a, is_equal ? 0 : b, keyword, is_equal);
}

static API int logged_memcmp(const char *left, const char *right, size_t size) {
    return log_difference(left, size, right, size, 0), memcmp(left, right, size);
}

static API int logged_strncmp(const char *left, const char *right, size_t most) {
    return log_difference(left, strnlen(left, most), right, strnlen(right, most), 0), strncmp(left, right, most);
}

static API int logged_strcmp(const char *left, const char *right) {
    return log_difference(left, strlen(left), right, strlen(right), 0), strcmp(left, right);
}

static API int logged_strncasecmp(const char *left, const char *right, size_t most) {
    return log_difference(left, strnlen(left, most), right, strnlen(right, most), 1), strncasecmp(left, right, most);
}

static API int logged_strcasecmp(const char *left, const char *right) {
    return log_difference(left, strlen(left), right, strlen(right), 1), strcasecmp(left, right);
}

typedef uintptr_t Word;

#ifndef RP_WINDOWS
/* What a driver's case does to files is compared only in the scratch folder, so a path that leaves it is noted. */
static void watch(Word word) {
    const char *path = (const char *)word;
    if (rp_driven && path && (*path == '/' || strstr(path, "../")) && strcmp(path, "/dev/null")) rp_notes |= RP_STRAYED;
}

#define PATHS(X) X(open, a, 0) X(open64, a, 0) X(__open_2, a, 0) X(__open64_2, a, 0) X(openat, b, 0) X(openat64, b, 0) \
    X(__openat_2, b, 0) X(__openat64_2, b, 0) X(creat, a, 0) X(creat64, a, 0) X(fopen, a, 0) X(fopen64, a, 0) \
    X(truncate, a, 0) X(truncate64, a, 0) X(unlink, a, 0) X(remove, a, 0) X(rename, a, b) X(mkdir, a, 0) X(rmdir, a, 0) \
    X(mkstemp, a, 0) X(mkstemp64, a, 0) X(access, a, 0) X(stat, a, 0) X(stat64, a, 0) X(lstat, a, 0) X(lstat64, a, 0)
#define WATCH(name, path, other) \
    Word real_##name(Word, Word, Word, Word) __asm__(#name); \
    static Word watched_##name(Word a, Word b, Word c, Word d) { return watch(path), watch(other), real_##name(a, b, c, d); }
PATHS(WATCH)

typedef int (*Order)(const void *, const void *);

/* The library would take a signal for each call of traced code, so it is given the copy. */
static Order copy_of(Order order) {
    return rp_trace_is_text((uintptr_t)order) ? (Order)rp_trace_lookup((uintptr_t)order) : order;
}

static void logged_qsort(void *items, size_t count, size_t size, Order order) {
    if (count > 1) qsort(items, count, size, copy_of(order));
}

#define OFFER(name, path, other) {"logged:" #name, watched_##name},
#else
#define WORDS(X) X(memmove) X(memset) X(memcmp) X(memchr) X(strlen) X(strnlen) X(strcmp) X(strncmp) \
    X(strcpy) X(strncpy) X(strcat) X(strncat) X(strchr) X(strrchr) X(strstr) X(strspn) X(strcspn) X(strpbrk) \
    X(tolower) X(toupper) X(abs) X(atoi) X(abort)
#define UNARY(X) X(sqrt) X(floor) X(ceil) X(fabs) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(exp) X(log) X(log10)
#define BINARY(X) X(fmod) X(pow) X(atan2)

#define WRAP_WORDS(name) \
    static API Word windows_##name(Word a, Word b, Word c) { \
        Word (*volatile real)(Word, Word, Word) = (void *)name; \
        return real(a, b, c); \
    }
#define WRAP_UNARY(name) \
    static API double windows_##name(double x) { return name(x); } \
    static API float windows_##name##f(float x) { return name##f(x); }
#define WRAP_BINARY(name) \
    static API double windows_##name(double x, double y) { return name(x, y); } \
    static API float windows_##name##f(float x, float y) { return name##f(x, y); }
WORDS(WRAP_WORDS) UNARY(WRAP_UNARY) BINARY(WRAP_BINARY)
static API int *windows__errno(void) { return &errno; }

#define OFFER(name) {"windows:" #name, windows_##name},
#define OFFER_BOTH(name) OFFER(name) OFFER(name##f)
#endif

const rp_offer rp_provided[] = {
#ifdef RP_WINDOWS
    WORDS(OFFER) UNARY(OFFER_BOTH) BINARY(OFFER_BOTH) OFFER(_errno)
#else
    PATHS(OFFER) {"logged:qsort", logged_qsort},
#endif
    {"heap:malloc", heap_malloc}, {"heap:calloc", heap_calloc}, {"heap:realloc", heap_realloc},
    {"heap:free", heap_free}, {"heap:strdup", heap_strdup}, {"heap:_strdup", heap_strdup},
    {"heap:strndup", heap_strndup}, {"heap:memcpy", heap_memcpy}, {"heap:__strdup", heap_strdup},
    {"heap:__strndup", heap_strndup}, {"heap:reallocarray", heap_reallocarray},
    /* C++'s new and delete, as GCC and as Microsoft spell them. */
    {"heap:_Znwm", heap_new}, {"heap:_Znam", heap_new}, {"heap:_Znwj", heap_new}, {"heap:_Znaj", heap_new},
    {"heap:_Znwy", heap_new}, {"heap:_Znay", heap_new}, {"heap:_ZdlPv", heap_free}, {"heap:_ZdaPv", heap_free},
    {"heap:_ZdlPvm", heap_free}, {"heap:_ZdlPvj", heap_free}, {"heap:_ZdlPvy", heap_free}, {"heap:_ZdaPvm", heap_free},
    {"heap:??2@YAPAXI@Z", heap_new}, {"heap:??2@YAPEAX_K@Z", heap_new},
    {"heap:??3@YAXPAX@Z", heap_free}, {"heap:??3@YAXPEAX@Z", heap_free},
    {"logged:memcmp", logged_memcmp}, {"logged:strcmp", logged_strcmp}, {"logged:strncmp", logged_strncmp},
    {"logged:strcasecmp", logged_strcasecmp}, {"logged:strncasecmp", logged_strncasecmp}, {"logged:bcmp", logged_memcmp},
    {0, 0},
};
