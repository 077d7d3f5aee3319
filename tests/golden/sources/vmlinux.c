#include "shapes.h"

#define PADDED(name) \
    __asm__(".section .text." #name ", \"ax\"; .balign 16; .type __pfx_" #name ", @function\n" \
            "__pfx_" #name ": .skip 16, 0x90; .size __pfx_" #name ", 16; .previous");

volatile int sink;
__attribute__((section("__param"))) const char linux_banner[] = "Linux version 6.12.0-golden (symidx)";

PADDED(vfs_read)
int vfs_read(int from, int to) {
    return span(from, to) + 1;
}

PADDED(vfs_write)
int vfs_write(int from, int to) {
    note(to);
    return vfs_read(to, from) * 2;
}

__attribute__((section(".init.text"))) void start_kernel(void) {
    note(1);
}
