/* What src/lib.rs provides, and documents. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sources;
struct kernel;

struct place {
	const char *function, *module, *source, *inlined;
	uint64_t offset;
};

struct sources *symidx_bt_sources_new(void);
void symidx_bt_sources_free(struct sources *sources);
const char *symidx_bt_sources_problem(const struct sources *sources);
bool symidx_bt_sources_set_index(struct sources *sources, const char *path);
bool symidx_bt_sources_add_layout(struct sources *sources, const char *path);

struct kernel *symidx_bt_kernel_new(struct sources *sources, const char *release);
void symidx_bt_kernel_free(struct kernel *kernel);
struct place symidx_bt_kernel_look_up(struct kernel *kernel, uint64_t address, bool is_return);
