// Ghidra's search for files. It is a unit of its own, since on Windows it brings in all of windows.h.
#ifdef _WIN32
#define _WINDOWS
#endif
#include "filemanage.cc"
