/* The program that the manual uses. `app` works for about a second, `app crash` crashes, and `app hang` hangs. */
#include <string.h>
#include <unistd.h>

volatile unsigned total;
int *volatile requests;

static inline unsigned mix(unsigned hash, unsigned word) {
    return (hash ^ word) * 16777619;
}

__attribute__((noinline)) void checksum(unsigned count) {
    for (unsigned word = 0; word < count; word++)
        total = mix(total, word);
}

static inline void increment(int *number) {
    ++*number;
}

__attribute__((noinline)) void count_request(void) {
    increment(requests);
}

__attribute__((noinline)) void serve(const char *request) {
    if (strcmp(request, "crash") == 0)
        count_request();
    if (strcmp(request, "hang") == 0)
        pause();
    checksum(500000);
    total++;
}

int main(int count, char **arguments) {
    for (int left = 1000; left > 0; left--)
        serve(count > 1 ? arguments[1] : "");
    return 0;
}
