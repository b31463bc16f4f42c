/* After + or - the key takes a share of the left operand, and after * or / a share of one. */
#include <stdint.h>

double percent(int32_t pending, double left, double shown)
{
    switch (pending) {
    case '*':
    case '/':
        return shown / 100;
    default:
        return left * shown / 100;
    }
}
