# SPDX-License-Identifier: MIT OR GPL-2.0-only
# make [KDIR=the kernel's headers] [BTF=that same kernel's vmlinux, or its raw BTF]

running := /lib/modules/$(shell uname -r)/build
KDIR ?= $(running)

# Kbuild gives a module BTF only if it finds vmlinux among the headers. Debian has it there, and
# Ubuntu does not. The running kernel's BTF can stand in, but for no other kernel.
ifeq ($(wildcard $(KDIR)/vmlinux),)
ifeq ($(realpath $(KDIR)),$(realpath $(running)))
BTF ?= $(wildcard /sys/kernel/btf/vmlinux)
endif
endif

.PHONY: module headers clean

module: $(if $(BTF),headers)
	$(MAKE) -C $(if $(BTF),headers,$(KDIR)) M=$(CURDIR) modules
	@readelf -SW saccade.ko | grep -q ' \.BTF ' || { \
		rm saccade.ko; \
		echo "saccade: the module needs BTF, and $(KDIR) has no vmlinux to make it from;" \
			"build while that kernel runs, or pass BTF=<its vmlinux>" >&2; \
		exit 1; }

# The headers with a vmlinux added, made of links so that the installed ones stay as they are.
headers:
	rm -rf $@
	mkdir $@
	find $(abspath $(KDIR))/ -mindepth 1 -maxdepth 1 ! -name vmlinux -exec ln -st $@ {} +
	ln -s $(abspath $(BTF)) $@/vmlinux

clean:
	rm -rf headers
	$(MAKE) -C $(KDIR) M=$(CURDIR) clean
