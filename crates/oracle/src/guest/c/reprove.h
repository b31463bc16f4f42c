/* What a driver can use. It defines drive(), which is called once for each case, in an empty folder. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Marks the prototypes of a 64-bit DLL's functions. It is empty on every other side. */
#if defined RP_WINDOWS && defined __x86_64__
#define REPROVE_API __attribute__((ms_abi))
#else
#define REPROVE_API
#endif

void drive(const uint8_t *data, size_t size);

/* How many of the case's bytes have not been taken. */
size_t reprove_left(void);
/* A number from 0 to below - 1, made of as few bytes as it needs. Bytes past the end are 0. */
uint32_t reprove_take(uint32_t below);
void reprove_take_bytes(void *into, size_t size);

/* These add to what is compared. */
void reprove_report(const char *format, ...) __attribute__((format(printf, 1, 2)));
void reprove_report_bytes(const char *label, const void *bytes, size_t size);
