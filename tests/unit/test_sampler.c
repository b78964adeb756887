/* The sampler's decisions, without the kernel. */
#include "agent/host.h"
#include "agent/inbox.h"

#include "agent/pmu/cpus.h"
#include "agent/sampler/jitter.h"
#include "agent/sampler/probe.h"
#include "tests/unit/fixtures.h"

/*
 * Each interrupt takes 9 us, and reads the clock after 6 of them: 3 + 6 fall inside a window.
 * Counter 0 counts 2 a nanosecond of spinning, and 5000 for the interrupts. Counter 1 is silent.
 */
static void make_spin(struct spin *spin, int64_t window_ns)
{
	*spin = (struct spin){ .asked = window_ns, .n_windows = 10, .n_gaps = 20 };
	for (size_t i = 0; i < spin->n_windows; i++) {
		int64_t opened_ns = (int64_t)(i + 1) * MS, closed_ns = opened_ns + window_ns;

		spin->gaps[2 * i] = (struct gap){ opened_ns - 6 * US, opened_ns + 3 * US, 0 };
		spin->gaps[2 * i + 1] = (struct gap){ closed_ns - 6 * US, closed_ns + 3 * US,
						      (window_ns - 9 * US) / 20 };
		spin->windows[i] = (struct window){
			.closed_ns = (uint64_t)closed_ns,
			.length_ns = (uint32_t)window_ns,
			.counts = { (uint64_t)(2 * (window_ns - 9 * US) + 5000) }
		};
	}
}

static void the_probe_effect_is_the_part_of_the_gaps_inside_windows(void **state)
{
	static struct spin shorter, longer;
	struct probe probe;

	make_spin(&shorter, 50 * US);
	make_spin(&longer, 100 * US);
	longer.gaps[3].from_ns -= 60 * US; /* the CPU was stolen */
	assert_true(probe_measure(&shorter, &longer, 2, &probe));
	assert_near(probe.time_ns, 9 * US, 1);
	assert_near(probe.pair_ns, 18 * US, 1);
	assert_near(probe.counts[0], 5000, 1);
	assert_near(probe.counts[1], 0, 0);
}

/* The CPU runs 2.5 cycles a nanosecond, and each window has 3000 cycles of its interrupts. */
static void make_cycle_spin(struct spin *spin, int64_t cycles, double slowness)
{
	make_spin(spin, (int64_t)(slowness * (double)(cycles - 3000) / 2.5) + 9 * US);
	spin->asked = cycles;
	spin->by_cycles = true;
	for (size_t i = 0; i < spin->n_windows; i++) {
		spin->windows[i].counts[0] = (uint64_t)cycles;
		spin->gaps[2 * i + 1].turn = (cycles - 3000) / 50;
	}
}

static void windows_of_cycles_show_their_probe_effect_and_the_cpus_speed(void **state)
{
	static struct spin shorter, longer;
	struct probe probe;

	make_cycle_spin(&shorter, 30500, 1);
	make_cycle_spin(&longer, 63000, 1);
	assert_true(probe_measure(&shorter, &longer, 1, &probe));
	assert_near(probe_length(&probe, true), 3000, 1);
	assert_near(probe.ns_per_unit, 0.4, 1e-4);
	/* The CPU's clock falls by a tenth between the two. */
	make_cycle_spin(&longer, 63000, 1.1);
	assert_true(probe_measure(&shorter, &longer, 1, &probe));
	assert_near(probe_length(&probe, true), 3000, 1);
	assert_int_equal(probe_default_window(2990, true), 60000);
	assert_int_equal(probe_default_window(0, true), 2000);
}

static void a_window_is_faithful_only_if_it_agrees_with_longer_ones(void **state)
{
	static struct spin spin, longer;

	make_cycle_spin(&longer, 240000, 1);
	make_cycle_spin(&spin, 60000, 1.03);
	assert_true(probe_is_faithful(&spin, &longer, 3000));
	make_cycle_spin(&spin, 60000, 1.08);
	assert_false(probe_is_faithful(&spin, &longer, 3000));
	make_cycle_spin(&spin, 66000, 1);
	spin.asked = 60000;
	assert_false(probe_is_faithful(&spin, &longer, 3000));
}

static void a_cpus_speed_comes_from_its_own_periods_or_windows_before_calibration(void **state)
{
	/* Calibration met a core at 1 GHz. Windows have 60,000 cycles, and 3 us of handlers. */
	const struct probe probe = { .time_ns = 3 * US, .counts = { 3000 }, .ns_per_unit = 1 };
	const struct cpu_speed steady = { 1000000, 4000000, 10, 230 * US, 630000 };
	const struct cpu_speed blocking = { 0, 0, 10, 230 * US, 630000 };
	const struct cpu_speed only_cold = { 0, 0, 10, 650 * US, 630000 };

	assert_near(probe_speed(&probe, &steady, 4000000), 0.25, 1e-9);
	assert_near(probe_speed(&probe, &blocking, 4000000), 1.0 / 3, 0.02);
	assert_near(probe_speed(&probe, &only_cold, 4000000), 1, 0);
	assert_near(probe_speed(&probe, &(struct cpu_speed){ 0 }, 4000000), 1, 0);
}

static void timers_that_do_not_keep_their_distance_prove_nothing(void **state)
{
	static struct spin shorter, longer;
	struct probe probe;

	make_spin(&shorter, 50 * US);
	make_spin(&longer, 30 * US);
	longer.asked = 100 * US;
	assert_false(probe_measure(&shorter, &longer, 1, &probe));
}

static void the_probes_uncertainty_grows_with_drift_and_never_vanishes(void **state)
{
	struct probe_history history = { 0 };
	struct probe mean, error;

	for (int i = 0; i < 100; i++)
		probe_remember(&history, &(struct probe){ .time_ns = i < 50 ? 99 * US : 10 * US });
	probe_estimate(&history, &mean, &error);
	assert_near(mean.time_ns, 10 * US, 1e-6);
	assert_near(error.time_ns, 2.5 * US, 1e-3);
	probe_remember(&history, &(struct probe){ .time_ns = 26 * US });
	probe_estimate(&history, &mean, &error);
	assert_near(error.time_ns, hypot(sqrt(32), 2.5) * US, 1);
	assert_near(mean.time_ns, 10 * US, 1e-6);
}

static void the_default_window_is_five_times_the_probe_effect_or_more(void **state)
{
	assert_int_equal(probe_default_window(2 * US, false), 100 * US);
	assert_int_equal(probe_default_window(25 * US, false), 130 * US);
	assert_int_equal(window_min_length(100 * US, 10 * US), 55 * US);
	assert_true(window_min_length(20 * US, 18 * US) > 20 * US);
}

static void periods_avoid_the_rate_and_average_to_it(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(4);
	struct jitter jitter = { 0 };

	for (int i = 0; i < 1000; i++) {
		double first =
			SECOND / (double)jitter_next_period(&jitter, 499, g_rand_double(rand));
		double second =
			SECOND / (double)jitter_next_period(&jitter, 499, g_rand_double(rand));

		assert_near(fabs(first / 499 - 1), 0.13, 0.121);
		assert_near((first + second) / 2, 499, 0.2);
	}
}

static void no_period_lasts_for_many_samples_or_seconds(void **state)
{
	assert_near((double)jitter_wait_ns(19, 0.5), 2.5 * SECOND, 1);
	assert_near((double)jitter_wait_ns(19, 0), 2 * SECOND, 1);
	assert_near((double)jitter_wait_ns(499, 0.5) * 499 / SECOND, 64, 0.01);
}

static void the_inbox_orders_events_holds_late_ones_back_and_counts_overflow(void **state)
{
	struct inbox *in = inbox_new();

	inbox_add(in, &(struct change){ .time_ns = 20, .name = "second" });
	inbox_add(in, &(struct change){ .time_ns = 30, .name = "later" });
	inbox_add(in, &(struct change){ .time_ns = 10, .name = "first" });

	struct inbox *taken = inbox_take(in, 25);
	assert_int_equal(taken->changes->len, 2);
	assert_string_equal(g_array_index(taken->changes, struct change, 0).name, "first");
	assert_string_equal(g_array_index(in->changes, struct change, 0).name, "later");
	for (int i = 0; i < 400000; i++)
		inbox_add(in, &(struct change){ .name = "" });
	assert_true(in->lost > 0);
	assert_int_equal(in->changes->len + in->lost, 400001);
	inbox_free(taken);
	inbox_free(in);
}

static void reads_sparse_cpu_lists_and_cpu_models(void **state)
{
	g_autoptr(GArray) cpus = NULL;
	g_autofree char *x86 = cpu_model_parse("model\t: 1\nmodel name\t: AMD EPYC 7763\n");
	g_autofree char *arm = cpu_model_parse("CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n");
	struct error err;

	assert_int_equal(cpus_parse("3-1", &cpus, &err), -EINVAL);
	assert_int_equal(cpus_parse("0-1,8\n", &cpus, &err), 0);
	assert_memory_equal(cpus->data, ((int[]){ 0, 1, 8 }), 3 * sizeof(int));
	assert_string_equal(x86, "AMD EPYC 7763");
	assert_string_equal(arm, "arm64 0x41:0xd0c");
}

RUN_TESTS(TEST(the_probe_effect_is_the_part_of_the_gaps_inside_windows),
	  TEST(windows_of_cycles_show_their_probe_effect_and_the_cpus_speed),
	  TEST(a_window_is_faithful_only_if_it_agrees_with_longer_ones),
	  TEST(a_cpus_speed_comes_from_its_own_periods_or_windows_before_calibration),
	  TEST(timers_that_do_not_keep_their_distance_prove_nothing),
	  TEST(the_probes_uncertainty_grows_with_drift_and_never_vanishes),
	  TEST(the_default_window_is_five_times_the_probe_effect_or_more),
	  TEST(periods_avoid_the_rate_and_average_to_it),
	  TEST(no_period_lasts_for_many_samples_or_seconds),

	  TEST(the_inbox_orders_events_holds_late_ones_back_and_counts_overflow),
	  TEST(reads_sparse_cpu_lists_and_cpu_models))
