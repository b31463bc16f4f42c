/* Writes what is compared as a stream of tokens, the same on every platform. seen.rs turns it into JSON. */
#include <string.h>

#include "guest.h"

void rp_put(const void *bytes, size_t size) {
    if (size > (size_t)(rp_out_limit - rp_out)) rp_end(RP_HUNG, 0, 0);
    memcpy(rp_out, bytes, size);
    rp_out += size;
}

static void number(char tag, uint64_t bits) {
    uint8_t token[9] = {tag};
    memcpy(token + 1, &bits, 8);
    rp_put(token, sizeof token);
}

static void counted(char tag, const void *bytes, size_t size) {
    uint8_t token[5] = {tag, size, size >> 8, size >> 16, size >> 24};
    rp_put(token, sizeof token);
    rp_put(bytes, size);
}

uint64_t rp_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return bits << 1 > 0xff000000 ? 0x7fc00000 : bits;
}

uint64_t rp_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    return bits << 1 > 0xffe0000000000000 ? 0x7ff8000000000000 : bits;
}

void rp_key(const char *name) { counted('k', name, strlen(name)); }
void rp_open(char bracket) { rp_put(&bracket, 1); }
void rp_close(void) { rp_open(')'); }
void rp_see_null(void) { rp_open('0'); }
void rp_see_int(int64_t value) { number('i', value); }
void rp_see_uint(uint64_t value) { number('u', value); }
void rp_see_f32(float value) { number('f', rp_f32_bits(value)); }
void rp_see_f64(double value) { number('d', rp_f64_bits(value)); }
void rp_see_bytes(const void *bytes, size_t size) { counted('b', bytes, size); }
void rp_see_text(const char *text) { rp_see_bytes(text, strlen(text)); }

void rp_see_f80(long double value) {
    rp_open('{'), rp_key("about"), rp_see_f64(value);
    if (value == value) rp_key("bits"), counted('x', &value, 10);
    rp_close();
}

void rp_see_offset(const char *name, int64_t offset) {
    counted('&', name, strlen(name));
    rp_put(&offset, 8);
}

void rp_see_untyped(void) {
    rp_notes |= RP_UNTYPED;
    rp_see_offset("elsewhere", 0);
}

/* Takes back what a step wrote, and keeps its hash. */
void rp_fold(uint8_t *from, uint64_t *history) {
    *history = rp_hash(*history, from, rp_out - from);
    rp_out = from;
}
