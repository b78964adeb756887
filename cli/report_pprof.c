/* A report for pprof, from the query `profile`. */
#include "base/array.h"
#include "base/fields.h"
#include "base/log.h"
#include "cli/report.h"
#include "collector/export/pprof.h"

/* It goes to whoever runs the command, and to whoever opens the file. */
G_GNUC_PRINTF(2, 3) static void note(struct pprof *p, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	log_info("%s", text);
	pprof_comment(p, text);
}

static void add_notes(struct pprof *p, json_t *answer)
{
	size_t stacks = json_array_size(json_object_get(answer, "stacks"));
	const char *name;
	json_t *count;

	if (stacks == 0)
		note(p, "no samples match from %s to %s; saccade labels lists what there is",
		     text_at(answer, "since"), text_at(answer, "until"));
	if ((double)stacks < number_at(answer, "total_stacks"))
		note(p, "only the heaviest %zu of %.0f stacks are included", stacks,
		     number_at(answer, "total_stacks"));
	if (number_at(answer, "lost") > 0)
		note(p, "%.0f more samples were lost", number_at(answer, "lost"));
	if (json_is_true(json_object_get(answer, "partial")))
		pprof_comment(p, "part of the range is missing");
	json_object_foreach(json_object_get(answer, "events"), name, count) {
		if (!has_number(count, "value"))
			note(p, "%s is left out: %s", name, text_at(count, "reason"));
		else if (has_number(count, "coverage"))
			note(p, "%s is from the %d%% of the time that has its event samples", name,
			     (int)CLAMP(100 * number_at(count, "coverage"), 0, 100));
	}
}

static int64_t time_at(const json_t *answer, const char *key)
{
	struct error unused;
	int64_t ns;

	return parse_time(text_at(answer, key), 0, &ns, &unused) == 0 ? ns : 0;
}

static struct pprof_frame read_frame(const json_t *frame)
{
	return (struct pprof_frame){ text_at(frame, "function"), text_at(frame, "module"),
				     text_at(frame, "module_id"), text_at(frame, "file"),
				     json_integer_value(json_object_get(frame, "line")) };
}

/* numbers has pprof's for each of the answer's frames, or 0 until it is needed. */
static GArray *number_frames(struct pprof *p, const json_t *answer, const json_t *stack,
			     uint64_t *numbers)
{
	const json_t *all = json_object_get(answer, "frames"),
		     *own = json_object_get(stack, "frames");
	GArray *frames = ARRAY_OF(uint64_t);

	for (size_t i = json_array_size(own); i-- > 0;) {
		size_t at = MIN((size_t)json_integer_value(json_array_get(own, i)),
				json_array_size(all));

		if (!numbers[at]) {
			struct pprof_frame frame = read_frame(json_array_get(all, at));

			numbers[at] = pprof_frame(p, &frame);
		}
		g_array_append_val(frames, numbers[at]);
	}
	return frames;
}

static void add_stack(struct pprof *p, const json_t *stack, const GArray *frames, size_t counters)
{
	g_autofree double *values = g_new(double, PPROF_FIRST_EVENT + counters);
	g_autoptr(GPtrArray) labels = g_ptr_array_new();
	const char *name;
	json_t *value;

	values[PPROF_SAMPLES] = number_at(stack, "samples");
	values[PPROF_CPU] = number_at(stack, "cpu_ns");
	for (size_t i = 0; i < counters; i++)
		values[PPROF_FIRST_EVENT + i] =
			json_number_value(json_array_get(json_object_get(stack, "counts"), i));
	json_object_foreach(json_object_get(stack, "labels"), name, value) {
		g_ptr_array_add(labels, (void *)name);
		g_ptr_array_add(labels, (void *)text_of(value));
	}
	if (*text_at(stack, "time")) {
		g_ptr_array_add(labels, "time");
		g_ptr_array_add(labels, (void *)text_at(stack, "time"));
	}
	g_ptr_array_add(labels, NULL);
	pprof_add_sample(p, &(struct pprof_sample){ (void *)frames->data, frames->len, values,
						    (const char *const *)labels->pdata });
}

void report_render_pprof(json_t *answer, const struct view *view)
{
	const json_t *counters = json_object_get(answer, "counters"), *item;
	int64_t since_ns = time_at(answer, "since");
	g_autoptr(Pprof) p = pprof_new(since_ns, time_at(answer, "until") - since_ns);
	g_autofree uint64_t *numbers =
		g_new0(uint64_t, json_array_size(json_object_get(answer, "frames")) + 1);
	size_t i;

	json_array_foreach(counters, i, item)
		pprof_add_event(p, text_of(item));
	if (*text_at(answer, "weight"))
		pprof_prefer(p, text_at(answer, "weight"));
	add_notes(p, answer);
	json_array_foreach(json_object_get(answer, "stacks"), i, item) {
		g_autoptr(GArray) frames = number_frames(p, answer, item, numbers);

		add_stack(p, item, frames, json_array_size(counters));
	}

	g_autoptr(GBytes) bytes = pprof_gzip(p);

	g_string_append_len(view->out, g_bytes_get_data(bytes, NULL),
			    (gssize)g_bytes_get_size(bytes));
}
