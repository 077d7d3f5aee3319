#define DEPTH 8

static __attribute__((noinline)) long record(void *context, __u64 *stack)
{
	long size = bpf_get_stack(context, stack, DEPTH * sizeof(*stack), 0); /* helper */

	return size > 8 ? size : -1;
}
