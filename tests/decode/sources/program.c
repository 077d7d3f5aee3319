int table[10] = { 1 };
static inline __attribute__((always_inline)) int scaled(int index)
{
	return table[index] * 3;
}
int outer(int index)
{
	return scaled(index) + 1;
}
int main(int count, char **arguments) { return outer(count) + !arguments; }
