// A reader and a writer for the bzip2 format. `-d` reads; anything else writes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CORRUPT = 2, MOST = 900000, GROUP = 50 };
static const uint64_t BLOCK = 0x314159265359, END = 0x177245385090;
static uint8_t block[MOST + 8], last[MOST];
static uint32_t order[MOST];
static uint64_t held;
static int held_bits, length;

static uint32_t crc_of(uint32_t crc, int byte) {
    crc ^= (uint32_t)byte << 24;
    for (int bit = 0; bit < 8; bit++) crc = crc << 1 ^ (crc >> 31) * 0x04c11db7;
    return crc;
}

static int to_front(uint8_t *list, int index) {
    int item = list[index];
    memmove(list + 1, list, index);
    return list[0] = item;
}

static void need(int truth) {
    if (!truth) exit(CORRUPT);
}

static uint64_t get(int bits) {
    for (; held_bits < bits; held_bits += 8) {
        int byte = getchar();
        need(byte != EOF);
        held = held << 8 | byte;
    }
    held_bits -= bits;
    return held >> held_bits & ((1ull << bits) - 1);
}

static int get_symbol(const uint8_t *lengths, int symbols) {
    int64_t code = 0;
    for (int bits = 1; bits <= 20; bits++) {
        code = code * 2 + get(1);
        for (int symbol = 0; symbol < symbols; symbol++)
            if (lengths[symbol] == bits && code-- == 0) return symbol;
    }
    exit(CORRUPT);
}

static uint32_t read_block(int most) {
    static uint8_t selectors[32768];
    uint8_t used[256], lengths[6][258], tables[] = {0, 1, 2, 3, 4, 5};
    uint32_t expected = get(32), crc = ~0u, starts[257] = {0};
    int randomised = get(1), origin = get(24), rows = get(16), count = 0;
    for (int row = 0; row < 16; row++)
        for (int column = 0; rows >> (15 - row) & 1 && column < 16; column++)
            if (get(1)) used[count++] = row * 16 + column;
    int groups = get(3), chosen = get(15);
    need(count > 0 && groups >= 2 && groups <= 6 && chosen > 0);
    for (int at = 0; at < chosen; at++) {
        int index = 0;
        while (get(1)) need(++index < groups);
        selectors[at] = to_front(tables, index);
    }
    for (int group = 0; group < groups; group++)
        for (int symbol = 0, bits = get(5); symbol < count + 2; lengths[group][symbol++] = bits)
            while (need(bits >= 1 && bits <= 20), get(1)) bits += get(1) ? -1 : 1;
    length = 0;
    for (int at = 0, weight = 1;; at++) {
        need(at / GROUP < chosen);
        int symbol = get_symbol(lengths[selectors[at / GROUP]], count + 2);
        if (symbol == count + 1) break;
        int run = symbol < 2 ? weight << symbol : 1;
        weight = symbol < 2 ? weight * 2 : 1;
        need(length + run <= most);
        memset(last + length, to_front(used, symbol < 2 ? 0 : symbol - 1), run);
        length += run;
    }
    // The obsolete randomising first alters the 618th byte. No writer has set it for decades.
    need(origin < length && !(randomised && length >= 618));
    for (int at = 0; at < length; at++) starts[last[at] + 1]++;
    for (int byte = 0; byte < 256; byte++) starts[byte + 1] += starts[byte];
    for (int at = 0; at < length; at++) order[starts[last[at]]++] = at;
    int previous = -1, same = 0;
    for (int left = length, at = order[origin]; left > 0; left--, at = order[at]) {
        int byte = same == 4 ? previous : last[at], times = same == 4 ? last[at] : 1;
        same = same == 4 ? 0 : byte == previous ? same + 1 : 1;
        for (previous = byte; times > 0; times--) crc = crc_of(crc, putchar(byte));
    }
    need(same < 4 && ~crc == expected);
    return expected;
}

static void read_streams(void) {
    for (int streams = 0;; streams++, held_bits = 0) {
        if (streams > 0 && ungetc(getchar(), stdin) == EOF) return;
        int level = 0;
        if (get(8) != 'B' || get(8) != 'Z' || get(8) != 'h' || (level = get(8) - '0') < 1 || level > 9)
            return need(streams > 0);
        uint32_t crc = 0;
        for (uint64_t magic; (magic = get(48)) != END;) {
            need(magic == BLOCK);
            crc = (crc << 1 | crc >> 31) ^ read_block(level * 100000);
        }
        need(get(32) == crc);
    }
}

static void put(int bits, uint64_t value) {
    held = held << bits | value;
    for (held_bits += bits; held_bits >= 8; held_bits -= 8) putchar(held >> (held_bits - 8));
}

static int by_rotation(const void *one, const void *other) {
    int a = *(const uint32_t *)one, b = *(const uint32_t *)other;
    for (int left = length; left > 0; left--, a = a + 1 < length ? a + 1 : 0, b = b + 1 < length ? b + 1 : 0)
        if (block[a] != block[b]) return block[a] - block[b];
    return 0;
}

// Every symbol gets nine bits, which is a valid code and a poor one.
static void write_block(uint32_t crc) {
    uint8_t present[256] = {0}, used[256];
    uint16_t symbols[2000];
    int count = 0, total = 0, origin = 0;
    for (int at = 0; at < length; at++) order[at] = at, present[block[at]] = 1;
    qsort(order, length, sizeof *order, by_rotation);
    for (int byte = 0; byte < 256; byte++)
        if (present[byte]) used[count++] = byte;
    for (int at = 0, run = 0; at <= length; at++) {
        int index = count;
        if (at < length) index = (uint8_t *)memchr(used, block[(order[at] + length - 1) % length], count) - used;
        if (at < length && order[at] == 0) origin = at;
        for (run += index == 0; index > 0 && run > 0; run = (run - 1) / 2) symbols[total++] = (run - 1) & 1;
        if (index > 0) symbols[total++] = index + 1;
        if (at < length) to_front(used, index);
    }
    put(48, BLOCK), put(32, crc), put(1, 0), put(24, origin), put(16, 0xffff);
    for (int byte = 0; byte < 256; byte++) put(1, present[byte]);
    put(3, 2), put(15, (total + GROUP - 1) / GROUP);
    for (int at = 0; at < total; at += GROUP) put(1, 0);
    for (int group = 0; group < 2; group++) {
        put(5, 9);
        for (int symbol = 0; symbol < count + 2; symbol++) put(1, 0);
    }
    for (int at = 0; at < total; at++) put(9, symbols[at]);
}

static void write_stream(void) {
    uint32_t all = 0;
    fputs("BZh9", stdout);
    for (int byte = getchar(); byte != EOF;) {
        uint32_t crc = ~0u;
        for (length = 0; byte != EOF && length < 1000;) {
            int first = byte, run = 0;
            for (; byte == first && run < 255; byte = getchar(), crc = crc_of(crc, first))
                if (run++ < 4) block[length++] = first;
            if (run >= 4) block[length++] = run - 4;
        }
        write_block(~crc);
        all = (all << 1 | all >> 31) ^ ~crc;
    }
    put(48, END), put(32, all), put(7, 0);
}

int main(int count, char **words) {
    if (count > 1 && strcmp(words[1], "-d") == 0) read_streams();
    else write_stream();
}
