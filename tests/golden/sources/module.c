#include "shapes.h"

__attribute__((used, section(".modinfo"))) static const char magic[] = "vermagic=6.12.0-golden SMP";
__attribute__((section(".gnu.linkonce.this_module"))) char __this_module[8];

int WORK(int from, int to) {
    return span(from, to) + 2;
}

__attribute__((section(".init.text"))) int init_module(void) {
    note(2);
    return 0;
}
