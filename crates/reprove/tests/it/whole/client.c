#include <stdio.h>

extern int tally_limit;
int tally_step(const char *, int), tally_debug(void), tally_peek(void), tally_scale(int), old_scale(int);
__asm__(".symver old_scale, tally_scale@TALLY_1");

int main(void) {
    tally_limit = 20;
    int first = tally_step("add", 7);
    int second = tally_step("times", 3);
    printf("%d %d %d %d %d %d\n", first, second, tally_debug(), tally_peek(), tally_scale(2), old_scale(2));
}
