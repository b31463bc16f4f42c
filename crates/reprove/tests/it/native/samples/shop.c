/* A small program that needs no headers, so that it builds for every processor and format. */
#ifdef _WIN32
#define API __declspec(dllexport) __attribute__((noinline))
int _fltused;
#else
#define API __attribute__((noinline))
#endif
#define PRIVATE static __attribute__((noinline))

int puts(const char *text);
int printf(const char *format, ...);
void abort(void) __attribute__((noreturn));

struct item {
    int count;
    int price;
    struct item *next;
};

int sold;

PRIVATE int scramble(int value) { return (value ^ 0x5bd1e995) * 31 + sold; }

PRIVATE void give_up(const char *why) {
    puts(why);
    abort();
}

API int total(struct item *first, int discount) {
    int sum = 0;
    for (; first; first = first->next) sum += first->count * first->price;
    if (sum < 0) give_up("the total is negative");
    return sum - discount;
}

API int receipt(struct item *first) {
    sold++;
    printf("you owe %d coins\n", total(first, 7));
    return scramble(sold);
}

API int choose(int kind, int value) {
    switch (kind) {
    case 0: return scramble(value) + 1001;
    case 1: return puts("one") + 1002;
    case 2: return total(0, value) + 1003;
    case 3: return receipt(0) + 1004;
    case 4: return puts("four") - value + 1005;
    case 5: return value * 1006;
    case 6: return printf("six %d", value) + 1007;
    default: return -1;
    }
}

PRIVATE int doubled(int value) { return scramble(value + value) + 2001; }
PRIVATE int halved(int value) { return scramble(value >> 1) + 2002; }
int (*handlers[])(int) = {doubled, halved};

API int dispatch(int which, int value) { return handlers[which & 1](value); }

API float taxed(float price) { return price * 1.175f; }

API const unsigned short *greeting(void) { return (const unsigned short *)u"Здравствуй, shop"; }
