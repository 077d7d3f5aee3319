/* Spends its time in a function that calls none, and so needs no frame. Two others call it. */
static volatile unsigned sink;

void leaf(unsigned count)
{
    while (count--)
        sink += count;
}

void heavy(void)
{
    leaf(300000);
    sink++;
}

void light(void)
{
    leaf(100000);
    sink++;
}

int main(void)
{
    for (int round = 0; round < 600; round++) {
        heavy();
        light();
    }
}
