// The C library, as every platform has it. A parameter called `format` is a printf or scanf format.
#define S const char *
#define W const wchar_t *
void *malloc(size_t size), *calloc(size_t count, size_t size), *realloc(void *block, size_t size), *aligned_alloc(size_t alignment, size_t size);
void free(void *block), abort(void), exit(int status), _exit(int status), _Exit(int status), srand(unsigned seed), perror(S text);
void *memcpy(void *to, void *from, size_t size), *memmove(void *to, void *from, size_t size), *memset(void *to, int byte, size_t size);
void *memchr(void *bytes, int byte, size_t size), *bsearch(void *key, void *base, size_t count, size_t size, code *compare);
void qsort(void *base, size_t count, size_t size, code *compare), longjmp(void *state, int value), *signal(int number, code *handler);
int memcmp(void *a, void *b, size_t size), strcmp(S a, S b), strncmp(S a, S b, size_t size), strcoll(S a, S b), atexit(code *function);
size_t strlen(S text), strnlen(S text, size_t size), strspn(S text, S accept), strcspn(S text, S reject), wcslen(W text);
char *strcpy(S to, S from), *strncpy(S to, S from, size_t size), *strcat(S to, S from), *strncat(S to, S from, size_t size);
char *strchr(S text, int letter), *strrchr(S text, int letter), *strstr(S text, S part), *strpbrk(S text, S accept), *strtok(S text, S separators);
char *strdup(S text), *_strdup(S text), *strerror(int number), *getenv(S name), *setlocale(int category, S locale), *fgets(S line, int size, FILE *file);
wchar_t *wcscpy(W to, W from), *wcscat(W to, W from), *wcschr(W text, wchar_t letter), *wcsstr(W text, W part);
int wcscmp(W a, W b), wcsncmp(W a, W b, size_t size), atoi(S text), abs(int number), rand(void), system(S command), raise(int number);
size_t mbstowcs(W to, S from, size_t size), wcstombs(S to, W from, size_t size), strftime(S to, size_t size, S pattern, void *time);
long atol(S text), labs(long number), strtol(S text, char **end, int base), ftell(FILE *file), clock(void);
long long atoll(S text), llabs(long long number), strtoll(S text, char **end, int base);
unsigned long strtoul(S text, char **end, int base);
unsigned long long strtoull(S text, char **end, int base);
double atof(S text), strtod(S text, char **end);
float strtof(S text, char **end);
long double strtold(S text, char **end);
int64_t strtoimax(S text, char **end, int base);
uint64_t strtoumax(S text, char **end, int base);
int iswalnum(unsigned c), iswalpha(unsigned c), iswblank(unsigned c), iswcntrl(unsigned c), iswdigit(unsigned c), iswgraph(unsigned c);
int iswlower(unsigned c), iswprint(unsigned c), iswpunct(unsigned c), iswspace(unsigned c), iswupper(unsigned c), iswxdigit(unsigned c);
unsigned towlower(unsigned c), towupper(unsigned c), btowc(int c);
int mbsinit(void *state), mbtowc(wchar_t *to, S from, size_t size), wctomb(S to, wchar_t c), fputws(W text, FILE *file);
size_t wcrtomb(S to, wchar_t c, void *state), mbsrtowcs(wchar_t *to, char **from, size_t size, void *state), strxfrm(S to, S from, size_t size);
void *localeconv(void), setbuf(FILE *file, S buffer);
int isalnum(int c), isalpha(int c), isblank(int c), iscntrl(int c), isdigit(int c), isgraph(int c), islower(int c), isprint(int c);
int ispunct(int c), isspace(int c), isupper(int c), isxdigit(int c), tolower(int c), toupper(int c);
FILE *fopen(S path, S mode), *freopen(S path, S mode, FILE *file), *fdopen(int descriptor, S mode), *tmpfile(void);
int fclose(FILE *file), fflush(FILE *file), feof(FILE *file), ferror(FILE *file), fileno(FILE *file), fgetc(FILE *file), getc(FILE *file);
int fputc(int c, FILE *file), putc(int c, FILE *file), ungetc(int c, FILE *file), putchar(int c), getchar(void), puts(S text), fputs(S text, FILE *file);
int fseek(FILE *file, long offset, int from), setvbuf(FILE *file, S buffer, int mode, size_t size), remove(S path), rename(S from, S to);
void rewind(FILE *file), clearerr(FILE *file);
size_t fread(void *to, size_t size, size_t count, FILE *file), fwrite(void *from, size_t size, size_t count, FILE *file);
int printf(S format, ...), fprintf(FILE *file, S format, ...), sprintf(S to, S format, ...), snprintf(S to, size_t size, S format, ...);
int scanf(S format, ...), fscanf(FILE *file, S format, ...), sscanf(S text, S format, ...);
int vprintf(S pattern, va_list list), vfprintf(FILE *file, S pattern, va_list list), vsprintf(S to, S pattern, va_list list);
int vsnprintf(S to, size_t size, S pattern, va_list list);
#define X (double x)
#define XY (double x, double y)
double acos X, asin X, atan X, cos X, sin X, tan X, cosh X, sinh X, tanh X, acosh X, asinh X, atanh X, exp X, exp2 X, expm1 X, log X, log2 X;
double log10 X, log1p X, sqrt X, cbrt X, fabs X, ceil X, floor X, trunc X, round X, rint X, nearbyint X, erf X, erfc X, lgamma X, tgamma X;
double atan2 XY, pow XY, fmod XY, remainder XY, hypot XY, fmax XY, fmin XY, fdim XY, copysign XY, nextafter XY, fma(double x, double y, double z);
double frexp(double x, int *exponent), ldexp(double x, int exponent), scalbn(double x, int exponent), modf(double x, double *whole);
long lround X, lrint X, lroundf(float x), lrintf(float x);
long long llround X, llrint X, llroundf(float x), llrintf(float x);
#define X (float x)
#define XY (float x, float y)
float acosf X, asinf X, atanf X, cosf X, sinf X, tanf X, coshf X, sinhf X, tanhf X, expf X, exp2f X, expm1f X, logf X, log2f X, log10f X, log1pf X;
float sqrtf X, cbrtf X, fabsf X, ceilf X, floorf X, truncf X, roundf X, rintf X, nearbyintf X, erff X, fmaf(float x, float y, float z);
float atan2f XY, powf XY, fmodf XY, remainderf XY, hypotf XY, fmaxf XY, fminf XY, copysignf XY;
float frexpf(float x, int *exponent), ldexpf(float x, int exponent), modff(float x, float *whole);
// Arithmetic that compilers leave to their support library.
int64_t __divdi3(int64_t a, int64_t b), __moddi3(int64_t a, int64_t b);
uint64_t __udivdi3(uint64_t a, uint64_t b), __umoddi3(uint64_t a, uint64_t b);
int __popcountdi2(uint64_t bits), __popcountsi2(uint32_t bits);
void __stack_chk_fail(void);
