// With a number, it fills that many MiB and aborts. Without, it has 100 threads, of which one never sleeps.
// For each line of input, it prints the longest time in ms for which that one has not run since the line before.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static _Atomic double longest;
char *volatile heap;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void *watch(void *unused) {
  for (double last = now(), next;; last = next)
    if ((next = now()) - last > longest)
      longest = next - last;
  return unused;
}

static void *idle(void *unused) {
  for (;;)
    pause();
  return unused;
}

int main(int count, char **arguments) {
  if (count > 1) {
    size_t size = (size_t)atoi(arguments[1]) << 20;
    heap = malloc(size);
    memset(heap, 1, size);
    abort();
  }
  pthread_t thread;
  for (int number = 1; number < 100; number++)
    pthread_create(&thread, 0, number == 1 ? watch : idle, 0);
  while (getchar() != EOF) {
    usleep(10000);
    printf("%.3f\n", longest);
    longest = 0;
    fflush(stdout);
  }
}
