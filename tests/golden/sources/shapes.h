struct point { int x, y; };

struct shape {
    char tag;
    unsigned corners : 12;
    struct point at[2];
    union { long whole; double part; };
};

extern volatile int sink;

static inline __attribute__((always_inline)) void note(int value) {
    sink = value;
}

static inline __attribute__((always_inline)) int span(int from, int to) {
    note(from);
    return to > from ? to - from : from - to;
}
