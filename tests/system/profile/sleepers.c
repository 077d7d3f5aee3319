/* One thread sleeps once for a second. Another sleeps 100 times for a millisecond, and works in between.
 * It prints for how many seconds each has been off the CPU. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

struct sleeper {
    const char *name;
    int count, microseconds;
    double waited;
};

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *run(void *given)
{
    struct sleeper *sleeper = given;
    prctl(PR_SET_NAME, sleeper->name);
    prctl(PR_SET_TIMERSLACK, 1);
    double start = now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID);
    for (int round = 0; round < sleeper->count; round++) {
        usleep(sleeper->microseconds);
        for (double end = now(CLOCK_MONOTONIC) + 0.002; now(CLOCK_MONOTONIC) < end;)
            continue;
    }
    sleeper->waited = now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID) - start;
    return NULL;
}

int main(void)
{
    struct sleeper sleepers[] = {{"once", 1, 1000000, 0}, {"often", 100, 1000, 0}};
    pthread_t threads[2];
    for (int at = 0; at < 2; at++)
        pthread_create(&threads[at], NULL, run, &sleepers[at]);
    for (int at = 0; at < 2; at++) {
        pthread_join(threads[at], NULL);
        printf("%f\n", sleepers[at].waited);
    }
}
