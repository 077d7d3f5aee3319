/* Finds an object's copy by the original's address. */

#include "copier.h"
#include <search.h>
#include <stdlib.h>

static int compare(const void *a, const void *b)
{
	uintptr_t left = (uintptr_t)((const struct copy *)a)->original;
	uintptr_t right = (uintptr_t)((const struct copy *)b)->original;
	return (left > right) - (left < right);
}

static void destroy(void *node)
{
	struct copy *copy = node;
	if (copy->release)
		copy->release(copy);
	free(copy);
}

struct copy *copier_find(struct copier *copier, const void *original)
{
	struct copy **found = tfind(&(struct copy){ .original = original }, &copier->copies, compare);
	return found ? *found : NULL;
}

struct copy *copier_add(struct copier *copier, struct copy copy)
{
	struct copy *kept = malloc(sizeof *kept);
	if (kept) {
		*kept = copy;
		struct copy **slot = tsearch(kept, &copier->copies, compare);
		if (slot && *slot == kept)
			return kept;
	}
	if (copy.release)
		copy.release(&copy);
	free(kept);
	return NULL;
}

void copier_clear(struct copier *copier)
{
	tdestroy(copier->copies, destroy);
	copier->copies = NULL;
}
