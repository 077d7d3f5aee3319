/* An out-of-tree module that panics as it is loaded. The tests rely on the line numbers. */
#include <linux/module.h>

static __always_inline void give_up(int reason)
{
	panic("faulty: %d", reason);
}

static noinline int check(int reason)
{
	if (reason)
		give_up(reason);
	return 0;
}

static int reason = 1;
module_param(reason, int, 0);

static int __init faulty_init(void)
{
	return check(reason) + 1;
}
module_init(faulty_init);
MODULE_DESCRIPTION("Panics");
MODULE_LICENSE("Dual MIT/GPL");
