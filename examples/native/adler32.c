/* A rebuild of zlib's adler32, for any platform. */
#include <stdint.h>

uint32_t adler32(uint32_t adler, const uint8_t *buf, uint32_t len) {
    uint32_t low = adler & 0xffff, high = adler >> 16;
    if (len == 1) {
        low += buf[0];
        if (low >= 65521) low -= 65521;
        high += low;
        if (high >= 65521) high -= 65521;
        return low | high << 16;
    }
    for (uint32_t i = 0; i < len; i++) {
        low = (low + buf[i]) % 65521;
        high = (high + low) % 65521;
    }
    return low % 65521 | high % 65521 << 16;
}
