/* Obeys commands from standard input, and answers each with a line. */
#define _GNU_SOURCE
#include "probe.c"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

char zeroed[1 << 20];

static void *must(void *found) {
    if (!found || found == MAP_FAILED)
        abort();
    return found;
}

static void *serve(void *library) {
    char line[4096];
    while (fflush(stdout), fgets(line, sizeof line, stdin)) {
        char *command = strtok(line, " \n"), *argument = strtok(NULL, "\n");
        pthread_t thread;
        if (!strcmp(command, "probe")) {
            probe();
        } else if (!strcmp(command, "open")) {
            if (library)
                dlclose(library);
            library = must(dlopen(argument, RTLD_NOW));
            (*(void (**)(void))must(dlsym(library, "probe")))();
        } else if (!strcmp(command, "close")) {
            printf("%d\n", dlclose(library));
            library = NULL;
        } else if (!strcmp(command, "call")) {
            ((void (*)(void))must(dlsym(RTLD_DEFAULT, argument)))();
        } else if (!strcmp(command, "function")) {
            printf("%p\n", (void *)NAME);
        } else if (!strcmp(command, "zeroed")) {
            printf("%p\n", (void *)zeroed);
        } else if (!strcmp(command, "vdso")) {
            void *vdso = must(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD));
            void *function = dlsym(vdso, "__vdso_clock_getres");
            printf("%p\n", function ? function : must(dlsym(vdso, "__kernel_clock_getres")));
        } else if (!strcmp(command, "anonymous")) {
            printf("%p\n", must(mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
        } else if (!strcmp(command, "unmap")) {
            printf("%d\n", munmap((void *)strtoul(argument, NULL, 16), 1 << 16));
        } else if (!strcmp(command, "memfd")) {
            int file = memfd_create("code", 0);
            if (ftruncate(file, 1 << 16) == 0)
                printf("%p\n", must(mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0)));
        } else if (!strcmp(command, "private")) {
            printf("%d\n", prctl(PR_SET_DUMPABLE, 0));
        } else if (!strcmp(command, "exec")) {
            execl(argument, argument, NULL);
            abort();
        } else if (!strcmp(command, "thread")) {
            printf("%d\n", pthread_create(&thread, NULL, serve, library));
            pthread_exit(NULL);
        }
    }
    exit(0);
}

int main(void) {
    printf("%x\n", getpid());
    serve(NULL);
}
