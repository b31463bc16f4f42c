/* A rebuild by someone who tried the key only after + and -. */
#include <stdint.h>

double percent(int32_t pending, double left, double shown)
{
    (void)pending;
    return left * shown / 100;
}
