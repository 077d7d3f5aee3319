/* Attaches the program, prints the call instructions in its stacks, and leaves it loaded. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	struct bpf_object *object = bpf_object__open("/stacks.bpf.o");
	if (!object || bpf_object__load(object))
		err(1, "cannot load the program");
	struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, "on_call"));
	if (!link)
		err(1, "cannot attach the program");
	getppid();
	bpf_link__destroy(link);

	__u64 addresses[16];
	__u32 key = 0;
	if (bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &key, addresses))
		err(1, "cannot read the stacks");
	for (int i = 0; i < 16; i++)
		if (addresses[i])
			printf("%llx\n", addresses[i] - 1);
	fflush(stdout);
	if (fork() == 0)
		pause();
}
