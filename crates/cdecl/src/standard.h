// What any declaration may use without including anything. The exact-width types are built in.
#define __STDC__ 1
#define __STDC_VERSION__ 201710L
#define __int64 long long
#define __signed__ signed
#define WINAPI __stdcall
#define CALLBACK __stdcall
#define APIENTRY __stdcall
#define REPROVE_API
#define __BEGIN_DECLS
#define __END_DECLS
#define __THROW
#define __THROWNL
#define __nonnull(which)
#define __wur
#define CHAR_BIT 8
#define SCHAR_MAX INT8_MAX
#define UCHAR_MAX UINT8_MAX
#define SHRT_MAX INT16_MAX
#define USHRT_MAX UINT16_MAX
#define INT_MAX (UINT_MAX / 2)
#define LONG_MAX (ULONG_MAX / 2)
#define LLONG_MAX INT64_MAX
#define ULLONG_MAX UINT64_MAX
#define SIZE_MAX UINTPTR_MAX
#define INTPTR_MAX (UINTPTR_MAX / 2)
#define PTRDIFF_MAX INTPTR_MAX
#define INT8_MAX 0x7f
#define INT16_MAX 0x7fff
#define INT32_MAX 0x7fffffff
#define INT64_MAX 0x7fffffffffffffff
#define UINT8_MAX 0xff
#define UINT16_MAX 0xffff
#define UINT32_MAX 0xffffffff
#define UINT64_MAX 0xffffffffffffffff
typedef int8_t int_least8_t, int_fast8_t;
typedef int16_t int_least16_t;
typedef int32_t int_least32_t, pid_t, INT, LONG, HRESULT, BOOL;
typedef int64_t int_least64_t, int_fast64_t, intmax_t, off64_t, LONGLONG;
typedef uint8_t uint_least8_t, uint_fast8_t, u_char, BYTE, BOOLEAN, *LPBYTE;
typedef uint16_t uint_least16_t, u_short, ushort, WORD, ATOM;
typedef uint32_t uint_least32_t, DWORD, ULONG, *LPDWORD;
typedef uint64_t uint_least64_t, uint_fast64_t, uintmax_t, ULONGLONG, QWORD;
typedef unsigned int u_int, uint, mode_t, uid_t, gid_t, socklen_t, UINT;
typedef long off_t, time_t, clock_t;
typedef unsigned long u_long, ulong;
typedef intptr_t ssize_t, ptrdiff_t, LPARAM, LRESULT;
typedef uintptr_t size_t, SIZE_T, WPARAM, ULONG_PTR, SOCKET;
typedef void *va_list, *__builtin_va_list, *HANDLE, *HMODULE, *HINSTANCE, *HWND, *HKEY, *HDC, *PVOID, *LPVOID;
typedef const void *LPCVOID;
typedef char CHAR, *LPSTR;
typedef const char *LPCSTR;
typedef char16_t WCHAR, *LPWSTR;
typedef const char16_t *LPCWSTR;
typedef struct FILE FILE;
