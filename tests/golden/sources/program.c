#include "shapes.h"
#include <stdio.h>
#include <stdlib.h>

volatile int sink;
struct shape unit = {'u', 4, {{0, 0}, {1, 1}}, {1}};

__attribute__((noinline)) int measure_the_shapes_width(const struct shape *shape) {
    return span(shape->at[0].x, shape->at[1].x);
}

__attribute__((noinline)) int measure_the_shapes_height(const struct shape *shape) {
    return span(shape->at[0].y, shape->at[1].y);
}

__attribute__((noinline)) int measure_the_shapes_area(const struct shape *shape) {
    int area = measure_the_shapes_width(shape) * measure_the_shapes_height(shape);
    if (area < 0)
        abort();
#line 70000 "grammar.y"
    sink = area + 1;
#line 23 "program.c"
    return area;
}

int area(const struct shape *shape) __attribute__((weak, alias("measure_the_shapes_area")));

/* Several windows, one with more rows than a vector comparison takes. */
#define N __asm__ volatile("nop");
#define FOUR(value) note(value); sink = 1; note(value + 1); sink++;
__attribute__((noinline)) void dense(int value) {
    N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N
    N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N
    N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N
    N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N N
    FOUR(value) FOUR(value * 3) FOUR(value * 5) FOUR(value * 7) FOUR(value * 9) FOUR(value * 11)
    FOUR(value ^ 1) FOUR(value ^ 3) FOUR(value ^ 5) FOUR(value ^ 7) FOUR(value ^ 9) FOUR(value ^ 11)
    FOUR(value | 1) FOUR(value | 3) FOUR(value | 5) FOUR(value | 7) FOUR(value | 9) FOUR(value | 11)
}

int main(int count, char **words) {
    dense(count);
    return printf("%s %d\n", words[0], area(&unit));
}
