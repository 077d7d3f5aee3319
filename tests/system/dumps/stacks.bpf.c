/* Records two stacks that pass through itself. The test finds each call's line by its comment. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "record.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
__u64 stacks[2][DEPTH];

SEC("raw_tp/sys_enter")
int on_call(void *context)
{
	if (record(context, stacks[0]) < 0) /* first */
		return 1;

	return record(context, stacks[1]) < 0; /* second */
}
