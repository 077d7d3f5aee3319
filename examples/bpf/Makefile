# Needs clang, libbpf and jansson. To build elsewhere: make -f PATH/TO/Makefile
CLANG ?= clang
CFLAGS ?= -O2
WARNINGS = -Wall -Wextra -Werror
VPATH = $(dir $(lastword $(MAKEFILE_LIST)))

walk: walk.c walk.h walk.bpf.o
	$(CC) $(CFLAGS) $(WARNINGS) -o $@ $< -lbpf -ljansson

walk.bpf.o: walk.bpf.c walk.h
	$(CLANG) -target bpf -O2 -g $(WARNINGS) -idirafter /usr/include/$(shell $(CC) -print-multiarch) -c -o $@ $<
