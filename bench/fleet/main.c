/* The load of bench/ingest. */
#include <curl/curl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/flags.h"
#include "base/log.h"
#include "base/units.h"
#include "bench/fleet/floor.h"
#include "bench/fleet/synthetic.h"
#include "bench/fleet/traffic.h"

static const struct flag flags[] = {
	{ "hosts", 0, "N", "How many hosts there are" },
	{ "rate", 0, "N", "A host's samples a second, on average" },
	{ "seed", 0, "N", "Decides the fleet and its samples" },
	{ "counters", 0, NULL, "Add six synthetic hardware counters to each window" },
	{ "collector", 0, "URL", "Where to send" },
	{ "since", 0, "UNIX_NS", "When the first batch ends" },
	{ "floor", 0, "FILE", "Send nothing, and time decoding and appending to this new file" },
	{ 0 },
};

static const struct usage usage = {
	"fleet_load",
	"--hosts N --rate N --seed N (--collector URL --since UNIX_NS | --floor FILE) RECORDING..",
	"Sends a made-up fleet's batches, drawn from the recordings, until its input ends.\n"
	"It prints its state as JSON for each line of input, and at the end.",
	{ flags },
};

static int number(const struct args *args, const char *name, int64_t most, int64_t *out,
		  struct error *err)
{
	const char *text = params_get(args->flags, name);

	if (!text)
		return error_set(err, -EINVAL, "--%s is missing", name);
	return parse_integer(text, 1, most, out, err) < 0 ? error_wrap(err, -EINVAL, "--%s", name)
							  : 0;
}

static void print(json_t *json)
{
	json_dumpf(json, stdout, 0);
	json_decref(json);
	putchar('\n');
	fflush(stdout);
}

static int send_load(const struct drawer *d, const struct args *args, struct error *err)
{
	const char *url = params_get(args->flags, "collector");
	struct rlimit files;
	int64_t since;

	if (!url)
		return error_set(err, -EINVAL, "give --collector or --floor");
	if (number(args, "since", INT64_MAX / 2, &since, err) < 0)
		return -EINVAL;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	curl_global_init(CURL_GLOBAL_DEFAULT);

	struct traffic *t = traffic_start(d, url, since);

	for (int c = getchar(); c != EOF; c = getchar()) {
		if (c == '\n')
			print(traffic_state(t));
	}
	print(traffic_stop(t));
	return 0;
}

static int run(const struct args *args, const struct layout *layout, struct error *err)
{
	const char *floor_path = params_get(args->flags, "floor");
	g_autoptr(Stock) stock = NULL;
	json_t *cost = NULL;
	int rc = stock_load(args->operands, &stock, err);

	if (rc == 0 && params_get(args->flags, "counters"))
		rc = synthetic_add_counters(stock, err);
	if (rc < 0)
		return rc;

	struct drawer d = { stock, layout, frames_new(stock) };

	rc = floor_path ? floor_measure(&d, floor_path, &cost, err) : send_load(&d, args, err);
	if (cost)
		print(cost);
	frames_free(d.frames);
	return rc;
}

int main(int argc, char **argv)
{
	AUTO_ARGS struct args args = { 0 };
	int64_t hosts, rate, seed;
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	if (number(&args, "hosts", 10000, &hosts, &err) < 0 ||
	    number(&args, "rate", 1000, &rate, &err) < 0 ||
	    number(&args, "seed", INT32_MAX, &seed, &err) < 0)
		return usage_fail(&usage, "%s", err.text);
	if (!args.operands[0])
		return usage_fail(&usage, "name at least one recording");

	/* Or the heap would be given back and faulted in again for each batch. */
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
	mallopt(M_MMAP_THRESHOLD, 16 << 20);

	g_autofree struct layout *layout =
		layout_new((uint64_t)seed, (uint32_t)hosts, (double)rate);

	return run(&args, layout, &err) < 0 ? log_fail(&err, STATUS_FAILED) : STATUS_DONE;
}
