unsigned long compressBound(unsigned long n) { return n + (n >> 12) + (n >> 14) + (n >> 25) + 13; }
