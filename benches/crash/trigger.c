/* Preloaded, it makes a program crash in its first fdatasync, and says what the report cost. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static double start;
static long memory;

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static long peak(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void finish(int signal) {
    double spent = milliseconds() - start;
    dprintf(1, "COST %.2f %ld %ld\n", spent, peak() - memory, peak());
    _exit(signal);
}

#ifdef LIBBACKTRACE
#include <backtrace.h>
char *__cxa_demangle(const char *, char *, size_t *, int *);

static int print(void *unused, uintptr_t pc, const char *file, int line, const char *name) {
    const char *spelled = name ? __cxa_demangle(name, 0, 0, 0) : 0;
    dprintf(2, "    #0 %#lx in %s %s:%d\n", pc, spelled ?: name, file, line);
    return unused != 0;
}

static void ignore(void *unused, const char *text, int number) { (void)unused, (void)text, (void)number; }

static void report(int signal) {
    backtrace_full(backtrace_create_state("/app", 0, ignore, 0), 0, print, ignore, 0);
    finish(signal);
}

static void install(void) { signal(SIGSEGV, report); }
#else
#include <symidx_crash.h>

static void install(void) { signal(SIGSEGV, finish), symidx_crash_install(); }
#endif

int fdatasync(int descriptor) {
    install();
    memory = peak();
    start = milliseconds();
    *(volatile int *)0 = descriptor;
    return 0;
}
