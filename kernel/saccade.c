// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Lets a BPF program make one hardware counter alternate between a short and a long period, so
 * that a window needs no second counter and survives throttling.
 */
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#error "saccade needs Linux 6.12 or later, where perf_event programs can call a module's kfuncs"
#endif
#if !defined(CONFIG_BPF_EVENTS) || !defined(CONFIG_DEBUG_INFO_BTF_MODULES)
#error "saccade needs a kernel with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF_MODULES"
#endif

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/module.h>
#include <linux/perf_event.h>

/* The least period that every x86 PMU takes as it is given. */
#define MIN_WINDOW 128

static bool can_alternate(struct perf_event *event)
{
	/* PEBS reloads a precise event from its own copy of the period, and would miscount. */
	return is_sampling_event(event) && !is_software_event(event) && !event->attr.freq &&
	       !event->attr.precise_ip;
}

__bpf_kfunc_start_defs();

/**
 * bpf_saccade_alternate() - Make the event that overflowed take two periods in turn
 * @ctx: the context of the calling perf_event program
 * @window: the short period, 128 or more
 * @rest: the long period, above @window and below 2^63
 *
 * Call it once at every overflow. The driver has re-armed the counter before the program runs, so
 * this chooses the period after the one now running, and leaves the PMU to the driver.
 *
 * Context: the event's overflow handler, which may be an NMI. No lock is needed: the period's
 * other writers run on the same CPU with the PMU disabled.
 *
 * Return: 1 if a short period is now running, and 0 if a long one is. -EINVAL, with nothing
 * changed, for bad periods or for a software, frequency or precise event.
 */
__bpf_kfunc int bpf_saccade_alternate(struct bpf_perf_event_data *ctx, __u64 window, __u64 rest)
{
	/* The verifier knows the context by its public type; this is what it points to. */
	struct perf_event *event = ((struct bpf_perf_event_data_kern *)ctx)->event;
	bool opens;

	if (!can_alternate(event) || window < MIN_WINDOW || rest <= window || rest > S64_MAX)
		return -EINVAL;
	opens = event->hw.sample_period <= window;
	event->hw.sample_period = opens ? rest : window;
	return opens;
}

__bpf_kfunc_end_defs();

/* clang-format off */
BTF_KFUNCS_START(saccade_ids)
BTF_ID_FLAGS(func, bpf_saccade_alternate)
BTF_KFUNCS_END(saccade_ids)

/* Tracing, tracepoint and LSM programs share the hook, and have other contexts. */
static int saccade_filter(const struct bpf_prog *prog, u32 kfunc_id)
/* clang-format on */
{
	if (btf_id_set8_contains(&saccade_ids, kfunc_id) && prog->type != BPF_PROG_TYPE_PERF_EVENT)
		return -EACCES;
	return 0;
}

static const struct btf_kfunc_id_set saccade_kfuncs = {
	.owner = THIS_MODULE,
	.set = &saccade_ids,
	.filter = saccade_filter,
};

static int __init saccade_init(void)
{
	/* Registration would report success, and register nothing. */
	if (!THIS_MODULE->btf_data_size) {
		pr_err("saccade: the module has no BTF; build it with its own Makefile\n");
		return -ENOEXEC;
	}
	return register_btf_kfunc_id_set(BPF_PROG_TYPE_PERF_EVENT, &saccade_kfuncs);
}

/* The kfunc goes with the module's BTF, but a module without this could not be unloaded. */
static void __exit saccade_exit(void)
{
}

module_init(saccade_init);
module_exit(saccade_exit);

MODULE_DESCRIPTION("Alternating sampling periods for the Saccade profiler");
MODULE_LICENSE("Dual MIT/GPL");
