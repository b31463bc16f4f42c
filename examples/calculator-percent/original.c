/* The % key of a desk calculator. 200 + 10 % is 200 + 20, but 200 * 10 % is 200 * 0.1. */
#include <stdint.h>

double percent(int32_t pending, double left, double shown)
{
    if (pending == '*' || pending == '/')
        return shown / 100;
    return left * shown / 100;
}
