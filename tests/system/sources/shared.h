extern volatile int sink;
int across_units(int x);
int twin_a(int x);
int twin_b(int x);

static inline int mix(int a, int b) {
    sink = a;
    return (a << 3) ^ b;
}

static inline int clamp(int value, int low, int high) {
    if (value < low)
        return mix(low, value);
    return value > high ? high : value;
}
