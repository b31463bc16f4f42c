/* Formatted output, compared by the text that it makes. Compilers turn printf into puts, putchar, fwrite or
 * __printf_chk, and a rebuild may print in other pieces, so all that goes to one stream in a row is one text. */
#include <stdio.h>
#include <string.h>

#include "guest.h"

#ifdef __i386__
#define API
#else
#define API RP_CDECL
#endif

enum { LONGEST_SPECIFICATION = 48, COUNT_BYTES = 4 };

int rp_output_fails;

/* The last text's count of bytes, where its entry ends, and its stream. */
static uint8_t *last_count, *last_end;
static const void *last_stream;

void rp_end_print(void) {
    last_end = 0;
}

#define CONVERT(...) advance(snprintf((char *)rp_out, rp_out_limit - rp_out, __VA_ARGS__))

static void advance(int size) {
    if (size < 0 || size >= rp_out_limit - rp_out) rp_end(RP_HUNG, 0, 0);
    rp_out += size;
}

/* A width or a precision. */
static int take_number(const char **format, rp_list *arguments) {
    if (**format == '*') return ++*format, va_arg(*arguments, int);
    unsigned number = 0;
    while (**format >= '0' && **format <= '9') number = number * 10 + *(*format)++ - '0';
    return number;
}

/* The size of the argument that a length modifier names. */
static size_t take_length(const char **format) {
    static const struct {
        const char *spelling;
        size_t size;
    } lengths[] = {{"hh", 1}, {"h", 2}, {"ll", 8}, {"l", sizeof(RP_LONG)}, {"j", 8}, {"q", 8}, {"I64", 8},
                   {"z", sizeof(size_t)}, {"t", sizeof(size_t)}, {"L", 16}};
    for (size_t i = 0; i < RP_COUNT(lengths); i++) {
        size_t length = strlen(lengths[i].spelling);
        if (!strncmp(*format, lengths[i].spelling, length)) return *format += length, lengths[i].size;
    }
    return 0;
}

/* Writes the conversion that follows a '%'. Gives what follows it, or null if it is of no kind that is known here. */
static const char *convert(const char *format, rp_list *arguments) {
    char specification[LONGEST_SPECIFICATION];
    const char *flags = format;
    int flag_count = strspn(format, "-+ #0'");
    if (flag_count > LONGEST_SPECIFICATION / 2) return 0;
    format += flag_count;
    int width = take_number(&format, arguments), precision = -1;
    if (*format == '.') format++, precision = take_number(&format, arguments);
    size_t size = take_length(&format);
    char kind = *format;
    if (!kind) return 0;
    const char *length = strchr("diouxX", kind) ? "ll" : strchr("aAeEfFgG", kind) && size == 16 ? "L" : "";
    snprintf(specification, sizeof specification, "%%%.*s*.*%s%c", flag_count, flags, length, kind);
    if (*length == 'l') {
        int unused = size >= 8 ? 0 : 64 - 8 * (size ? size : sizeof(int));
        uint64_t bits = (size >= 8 ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned)) << unused;
        CONVERT(specification, width, precision, strchr("di", kind) ? (uint64_t)((int64_t)bits >> unused) : bits >> unused);
    } else if (*length == 'L') {
        long double value = va_arg(*arguments, long double);
        CONVERT(specification, width, precision, value == value ? value : __builtin_nanl(""));
    } else if (strchr("aAeEfFgG", kind)) {
        double value = va_arg(*arguments, double);
        CONVERT(specification, width, precision, value == value ? value : __builtin_nan(""));
    } else if (kind == 'c' && !size) {
        CONVERT(specification, width, precision, va_arg(*arguments, int));
    } else if (kind == 's' && !size) {
        CONVERT(specification, width, precision, va_arg(*arguments, const char *));
    } else if (kind == 'p') {
        if (!rp_see_known(va_arg(*arguments, void *))) rp_see_untyped();
    } else {
        return 0;
    }
    return format + 1;
}

/* Gives whether it took any argument. An input that is used as a format says nothing of the arguments. */
static int put_formatted(const char *format, rp_list *arguments) {
    int took = 0, is_input = rp_is_given(format);
    for (const char *sign; (sign = strchr(format, '%'));) {
        rp_put(format, sign - format);
        const char *next = is_input ? 0 : sign[1] == '%' ? (rp_put(sign, 1), sign + 2) : convert(sign + 1, arguments);
        if (!next) {
            rp_notes |= RP_UNFORMATTED, format = sign;
            break;
        }
        took |= sign[1] != '%', format = next;
    }
    rp_put(format, strlen(format));
    return took;
}

static uint8_t *open_text(void) {
    rp_see_bytes("", 0);
    return rp_out - COUNT_BYTES;
}

static uint32_t close_text(uint8_t *count) {
    uint32_t size = rp_out - count - COUNT_BYTES;
    memcpy(count, &size, COUNT_BYTES);
    return size;
}

void rp_see_formatted(const char *format, rp_list *arguments) {
    if (!format) return rp_see_null();
    uint8_t *count = open_text();
    if (put_formatted(format, arguments)) rp_notes |= RP_FORMATTED;
    close_text(count);
}

/* Prints a format, or with no `arguments`, `size` bytes. Gives how many bytes that made. */
static int print(const void *stream, const char *text, size_t size, rp_list *arguments) {
    if (rp_output_fails) return EOF;
    uint8_t *entry = rp_out, *count = last_count;
    int goes_on = entry == last_end && stream == last_stream;
    if (goes_on) {
        rp_out--;
    } else {
        rp_open('{'), rp_key("to");
        if (!rp_see_known(stream)) rp_see_untyped();
        rp_key("print"), count = open_text();
    }
    uint8_t *start = rp_out;
    if (arguments) put_formatted(text, arguments);
    else rp_put(text, size);
    int printed = rp_out - start;
    if (!close_text(count)) return rp_out = entry, 0;
    rp_close();
    last_count = count, last_end = rp_out, last_stream = stream;
    return printed;
}

/* Defines the one with `...` and the one with a list. Its other parameters are the macro's last arguments. */
#define FORMATTING(name, stream, ...) \
    static API int print_##name(__VA_ARGS__, ...) { \
        rp_list arguments; \
        RP_START(arguments, format); \
        return print(stream, format, 0, &arguments); \
    } \
    static API int print_v##name(__VA_ARGS__, rp_list given) { \
        rp_list arguments; \
        RP_COPY(arguments, given); \
        return print(stream, format, 0, &arguments); \
    }
FORMATTING(printf, stdout, const char *format)
FORMATTING(printf_chk, stdout, int level, const char *format)
FORMATTING(fprintf, stream, void *stream, const char *format)
FORMATTING(fprintf_chk, stream, void *stream, int level, const char *format)

static API int print_fputc(int letter, void *stream) {
    char byte = letter;
    return print(stream, &byte, 1, 0) < 0 ? EOF : (uint8_t)byte;
}

static API int print_putchar(int letter) { return print_fputc(letter, stdout); }
static API int print_fputs(const char *text, void *stream) { return print(stream, text, strlen(text), 0) < 0 ? EOF : 1; }

static API int print_puts(const char *text) {
    int size = print(stdout, text, strlen(text), 0);
    return size < 0 ? EOF : size + print(stdout, "\n", 1, 0);
}

static API size_t print_fwrite(const void *items, size_t size, size_t count, void *stream) {
    return print(stream, items, size * count, 0) > 0 ? count : 0;
}

#define OFFER(name) {"print:" #name, print_##name}
#define UNLOCKED(name) OFFER(name), {"print:" #name "_unlocked", print_##name}
#define CHECKED(name) OFFER(name), {"print:__" #name "_chk", print_##name##_chk}

const rp_offer rp_printers[] = {
    CHECKED(printf), CHECKED(vprintf), CHECKED(fprintf), CHECKED(vfprintf), OFFER(puts),
    UNLOCKED(putchar), UNLOCKED(fputc), UNLOCKED(fputs), UNLOCKED(fwrite),
    {"print:putc", print_fputc}, {"print:putc_unlocked", print_fputc}, {"print:_IO_putc", print_fputc},
    {0, 0},
};
