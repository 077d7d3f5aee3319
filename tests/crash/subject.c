/* Crashes in the way that its arguments name. The tests look for the lines that end in a comment of one word. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define APART __attribute__((noinline))

int symidx_crash_install(void) __attribute__((weak));
int symidx_crash_print_stack(int) __attribute__((weak));
size_t symidx_crash_format_stack(char *, size_t) __attribute__((weak));

static volatile int sink;
static int *volatile target;
static void (*volatile callback)(void);
static pthread_barrier_t together;
static sigjmp_buf recovered;

static inline __attribute__((always_inline)) void store(int value) {
    *target = value; /* store */
}

APART void fault(void) {
    store(sink); /* fault */
    sink++;
}

APART int compare(const void *a, const void *b) {
    callback(); /* compare */
    return a < b;
}

APART void through_libc(void (*function)(void)) {
    int numbers[] = {2, 1};
    callback = function;
    qsort(numbers, 2, sizeof *numbers, compare); /* through_libc */
    sink++;
}

APART void recurse(void) {
    volatile char room[64];
    room[0] = 1;
    if (room[0]) recurse(); /* recurse */
    sink = room[0];
}

static void *overflow(void *unused) {
    recurse(); /* overflow */
    return unused;
}

static void *race(void *unused) {
    pthread_barrier_wait(&together);
    fault(); /* race */
    return unused;
}

static void *leave(void *value) { pthread_exit(value); }

static void in_threads(void *(*function)(void *), int count) {
    pthread_t threads[8];
    pthread_barrier_init(&together, 0, count);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, function, threads);
    for (int i = 0; i < count; i++) {
        void *result;
        if (pthread_join(threads[i], &result) || result != threads) exit(3);
    }
}

static void say(const char *text) { sink = write(2, text, strlen(text)); }
static void forbidden(void) { say("FORBIDDEN\n"), _exit(99); }

/* Makes each function that the handler's library imports fatal, but for those that a handler may call. */
static int forbid(struct dl_phdr_info *file, size_t size, void *count) {
    const char *allowed = " syscall __errno_location getauxval sigaction sigfillset memcpy memmove memset memcmp bcmp strlen ";
    ElfW(Addr) tags[DT_NUM] = {0};
    if (!strstr(file->dlpi_name, "symidx_crash")) return 0;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
        if (segment->p_type == PT_DYNAMIC)
            for (ElfW(Dyn) *it = (void *)(file->dlpi_addr + segment->p_vaddr); it->d_tag; it++)
                if (it->d_tag < DT_NUM) tags[it->d_tag] = it->d_un.d_ptr;
    ElfW(Addr) tables[2][2] = {{tags[DT_RELA], tags[DT_RELASZ]}, {tags[DT_JMPREL], tags[DT_PLTRELSZ]}};
    for (int i = 0; i < 2; i++)
        for (ElfW(Rela) *it = (void *)tables[i][0]; (ElfW(Addr))it < tables[i][0] + tables[i][1]; it++) {
            ElfW(Sym) *symbol = (ElfW(Sym) *)tags[DT_SYMTAB] + ELF64_R_SYM(it->r_info);
            void **slot = (void **)(file->dlpi_addr + it->r_offset);
            char name[256];
            snprintf(name, sizeof name, " %s ", (char *)tags[DT_STRTAB] + symbol->st_name);
            if (!symbol->st_name || symbol->st_shndx || (strstr(allowed, name) && !strstr(getenv("ALSO") ?: "", name))) continue;
            mprotect((void *)((size_t)slot & -getpagesize()), 1, PROT_READ | PROT_WRITE);
            *slot = forbidden;
            ++*(int *)count;
        }
    return size == 0;
}

static void exits(int signal) { say("earlier handler\n"), _exit(signal); }
static void aborts(int signal) { sink = signal, abort(); }
static void jumps(int signal) { siglongjmp(recovered, signal); }
static void unprotects(int number) {
    if (mprotect(target, 1, PROT_READ | PROT_WRITE)) signal(number, SIG_DFL);
}
static struct sigaction displaced;
static void passes_back(int signal) { say("earlier handler\n"), sigaction(signal, &displaced, 0); }

static void watchdog(int signal) {
    symidx_crash_print_stack(1); /* watchdog */
    sink = signal;
}

APART void logs(void) {
    char whole[4096], cut[256];
    errno = EDOM;
    size_t length = symidx_crash_format_stack(whole, sizeof whole); /* logs */
    size_t less = symidx_crash_format_stack(cut, strcspn(whole, "\n") + 9);
    if (errno != EDOM || length != strlen(whole) || less != strcspn(whole, "\n") + 1 || cut[less]) exit(3);
    if (symidx_crash_print_stack(-1) != -1 || symidx_crash_format_stack(0, 0)) exit(4);
    fputs(whole, stdout);
}

static void set_handler(void (*handler)(int)) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, &displaced);
    symidx_crash_install();
}

int main(int count, char **words) {
    void (*function)(void) = fault;
    int forbidden_count = 0;
    while (count-- > 1) {
        const char *word = *++words;
#define ON(name) else if (!strcmp(word, name))
        if (!strcmp(word, "install")) symidx_crash_install();
        ON("forbid") dl_iterate_phdr(forbid, &forbidden_count), forbidden_count || (exit(3), 0);
        ON("library") function = dlsym(dlopen("./plugin.so", RTLD_NOW), "plugin");
        ON("upgrade") rename("new", program_invocation_name), rename("new.so", "plugin.so");
        ON("chdir") sink = chdir("/");
        ON("heap") {
            extern char end;
            char *last = sbrk(0), *first = last;
            while (first - 4096 > &end && !msync(first - 4096, 1, MS_ASYNC)) first -= 4096;
            memset(first, 0x41, last - first);
        }
        ON("descriptors") while (open("/", O_RDONLY) >= 0) {}
        ON("exits") set_handler(exits);
        ON("aborts") set_handler(aborts);
        ON("passes-back") set_handler(passes_back);
        ON("jumps") {
            set_handler(jumps);
            for (volatile int i = 0; i < 3; i++)
                if (!sigsetjmp(recovered, 1)) fault();
            function = abort;
        }
        ON("unprotects") {
            set_handler(unprotects);
            for (int i = 0; i < 3; i++) target = mmap(0, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), fault();
            target = 0;
        }
        ON("abort") function = abort;
        ON("null") function = 0;
        ON("trap") raise(SIGTRAP);
        ON("overflow") overflow(0);
        ON("thread-overflow") in_threads(overflow, 1);
        ON("race") in_threads(race, 4);
        ON("threads") {
            for (int i = 0; i < 500; i++) in_threads(leave, 2);
            return system("wc -l </proc/$PPID/maps");
        }
        ON("watchdog") signal(SIGUSR1, watchdog), _exit(raise(SIGUSR1)); /* raises */
        ON("logs") function = logs;
        else return 2;
    }
    through_libc(function); /* main */
    return 0;
}
