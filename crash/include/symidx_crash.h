/* A crash handler that prints a stack with source lines. Linux on x86-64 and arm64.
 * Link with -lsymidx_crash, or set LD_PRELOAD=libsymidx_crash.so. */
#ifndef SYMIDX_CRASH_H
#define SYMIDX_CRASH_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Has each fatal signal print its thread's stack to standard error. The handlers that the program has set so far
 * run afterwards. Loading the shared library calls this too. Returns 0, or -1 if that cannot be done. */
int symidx_crash_install(void);

/* Writes the calling thread's stack to a file descriptor. Returns 0, or -1 if it could not be written.
 * It is async-signal-safe, needs no symidx_crash_install, and leaves errno as it was. */
int symidx_crash_print_stack(int descriptor);

/* The same, into a buffer. It writes as many whole lines as fit, and a NUL unless size is 0. Returns their length. */
size_t symidx_crash_format_stack(char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
