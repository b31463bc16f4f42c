// Types that any declaration may use without including anything.
typedef uint8_t byte, uchar, BYTE, BOOLEAN, *LPBYTE;
typedef int8_t sbyte;
typedef uint16_t ushort, WORD, ATOM;
typedef unsigned int uint, UINT, mode_t, uid_t, gid_t, socklen_t;
typedef unsigned long ulong;
typedef int64_t longlong, LONGLONG, off64_t, intmax_t;
typedef uint64_t ulonglong, ULONGLONG, QWORD, uintmax_t;
typedef uint32_t DWORD, ULONG, *LPDWORD;
typedef int32_t LONG, HRESULT, BOOL, pid_t;
typedef long off_t, time_t;
typedef size_t SIZE_T, WPARAM, ULONG_PTR, SOCKET;
typedef intptr_t LPARAM, LRESULT;
typedef void *va_list, *__builtin_va_list, *HANDLE, *HMODULE, *HINSTANCE, *HWND, *HKEY, *HDC, *PVOID, *LPVOID, *LPCVOID;
typedef char CHAR, *LPSTR, *LPCSTR;
typedef char16_t WCHAR, *LPWSTR, *LPCWSTR;
typedef struct FILE FILE;
