/* A crash handler that prints a stack with source lines. Linux on x86-64 and arm64.
 * Link with -lsymidx_crash, or set LD_PRELOAD=libsymidx_crash.so.
 *
 * - A handler that the program sets later replaces this one. Call symidx_crash_install again after that, and both run.
 * - An earlier handler may mend a fault, as a JVM's does. Only the first such fault is reported, so install this
 *   handler before that one.
 * - To report a stack overflow, a thread needs a stack for signals. With glibc, the library gives one to each thread
 *   from pthread_create. Any other thread gets one by calling symidx_crash_install.
 * - gcc's AddressSanitizer refuses any preloaded library unless ASAN_OPTIONS has verify_asan_link_order=0. Linking
 *   needs no such option.
 * - Through LD_PRELOAD, a Rust program's panics are not seen unless they abort, and its stack overflow ends with
 *   SIGSEGV, not SIGABRT.
 * - Threads that crash together write one after another. To learn where another thread hangs, send it a signal whose
 *   handler calls symidx_crash_print_stack.
 * - As with sanitizers, a caller's address is that of its call. Past 100 frames, those whose address has been shown
 *   are only counted. An index of over 2 MiB is not checked against its checksums. */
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
