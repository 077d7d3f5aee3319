/* Takes page faults at two rates, so that samples at one frequency have different periods. */
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };

static void touch(long pages)
{
    char *memory = mmap(0, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page * PAGE] = 1;
    munmap(memory, pages * PAGE);
}

static void few(void)
{
    for (int round = 0; round < 200; round++) {
        touch(1);
        usleep(500);
    }
}

static void many(void)
{
    for (int round = 0; round < 10; round++)
        touch(2000);
}

int main(void)
{
    few();
    many();
}
