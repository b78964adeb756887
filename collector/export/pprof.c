#include "collector/export/pprof.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

#include "base/array.h"
#include "base/intern.h"
#include "base/text.h"
#include "collector/names/index.h"
#include "proto/pprof.pb-c.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define HEADER_BYTES 128
/* Far from the end of int64, so that a reader can still add some up. */
#define MOST_VALUE 0x1p60

/* Messages that are laid end to end merge into one, so each part is packed as it comes. */
struct pprof {
	GByteArray *parts;
	struct intern *strings, *mappings, *frames;
	GArray *carried; /* double: what rounding has left over, of each value */
	int64_t start_ns, duration_ns, preferred;
	Pprof__Measure cpu;
	double samples, cpu_ns;
};

#define PART(...)                                                                                  \
	(&(Pprof__Profile){ PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), __VA_ARGS__ })

static void append(GByteArray *to, const Pprof__Profile *part)
{
	guint at = to->len;

	g_byte_array_set_size(to, at + (guint)pprof__profile__get_packed_size(part));
	pprof__profile__pack(part, to->data + at);
}

static int64_t number_text(struct pprof *p, const char *text)
{
	bool added;
	uint32_t number = intern_add(p->strings, text, strlen(text), &added);

	if (added) {
		g_autofree char *safe = text_printable(text);

		append(p->parts, PART(.n_strings = 1, .strings = &safe));
	}
	return number;
}

static Pprof__Measure add_measure(struct pprof *p, const char *name, const char *unit)
{
	Pprof__Measure measure = PPROF__MEASURE__INIT, *one = &measure;

	measure.name = number_text(p, name);
	measure.unit = number_text(p, unit);
	append(p->parts, PART(.n_measures = 1, .measures = &one));
	g_array_set_size(p->carried, p->carried->len + 1);
	return measure;
}

struct pprof *pprof_new(int64_t start_unix_ns, int64_t duration_ns)
{
	struct pprof *p = g_new(struct pprof, 1);

	*p = (struct pprof){ g_byte_array_new(), intern_new(),  intern_new(), intern_new(),
			     ARRAY_OF(double),   start_unix_ns, duration_ns };
	number_text(p, "");
	add_measure(p, "samples", "count");
	p->cpu = add_measure(p, "cpu", "nanoseconds");
	p->preferred = p->cpu.name;
	return p;
}

void pprof_add_event(struct pprof *p, const char *name)
{
	add_measure(p, name, "count");
}

void pprof_prefer(struct pprof *p, const char *event)
{
	p->preferred = number_text(p, event);
}

void pprof_comment(struct pprof *p, const char *text)
{
	int64_t number = number_text(p, text);

	append(p->parts, PART(.n_comments = 1, .comments = &number));
}

static uint64_t number_mapping(struct pprof *p, const char *module, const char *id)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT, *one = &mapping;
	bool added;

	mapping.file = number_text(p, module);
	mapping.build_id = is_build_id(id) ? number_text(p, id) : 0;
	mapping.has_functions = true;
	mapping.id = 1 + intern_add(p->mappings, (int64_t[]){ mapping.file, mapping.build_id },
				    2 * sizeof(int64_t), &added);
	if (added)
		append(p->parts, PART(.n_mappings = 1, .mappings = &one));
	return mapping.id;
}

uint64_t pprof_frame(struct pprof *p, const struct pprof_frame *frame)
{
	Pprof__Function function = PPROF__FUNCTION__INIT, *one_function = &function;
	Pprof__Location location = PPROF__LOCATION__INIT, *one_location = &location;
	Pprof__Line line = PPROF__LINE__INIT, *one_line = &line;
	bool added;

	function.name = number_text(p, frame->function);
	function.file = number_text(p, frame->file);
	function.first_line = line.line = frame->line;
	location.mapping = number_mapping(p, frame->module, frame->module_id);
	location.n_lines = 1;
	location.lines = &one_line;

	int64_t key[] = { function.name, function.file, frame->line, (int64_t)location.mapping };

	location.id = function.id = line.function =
		1 + intern_add(p->frames, key, sizeof(key), &added);
	if (added)
		append(p->parts, PART(.n_locations = 1, .locations = &one_location,
				      .n_functions = 1, .functions = &one_function));
	return location.id;
}

void pprof_add_sample(struct pprof *p, const struct pprof_sample *s)
{
	Pprof__Sample sample = PPROF__SAMPLE__INIT, *one = &sample;
	size_t n_labels = s->labels ? g_strv_length((char **)s->labels) / 2 : 0;
	g_autofree int64_t *values = g_new(int64_t, p->carried->len);
	g_autofree Pprof__Label *labels = g_new(Pprof__Label, n_labels);
	g_autofree Pprof__Label **each = g_new(Pprof__Label *, n_labels);

	for (guint i = 0; i < p->carried->len; i++) {
		double *carried = ARRAY_AT(p->carried, double, i);
		double due = *carried + fmin(s->values[i], MOST_VALUE);

		values[i] = s->values[i] > 0 && due > 0 ? llround(due) : 0;
		*carried = due - (double)values[i];
	}
	for (size_t i = 0; i < n_labels; i++) {
		pprof__label__init(each[i] = &labels[i]);
		labels[i].name = number_text(p, s->labels[2 * i]);
		labels[i].value = number_text(p, s->labels[2 * i + 1]);
	}
	sample.n_locations = s->depth;
	sample.locations = (uint64_t *)s->frames;
	sample.n_values = p->carried->len;
	sample.values = values;
	sample.n_labels = n_labels;
	sample.labels = each;
	append(p->parts, PART(.n_samples = 1, .samples = &one));
	p->samples += s->values[PPROF_SAMPLES];
	p->cpu_ns += s->values[PPROF_CPU];
}

size_t pprof_size(const struct pprof *p)
{
	return HEADER_BYTES + p->parts->len;
}

GBytes *pprof_gzip(const struct pprof *p)
{
	g_autoptr(GByteArray) header = g_byte_array_new();
	Pprof__Measure cpu = p->cpu;
	z_stream z = { 0 };

	append(header, PART(.start_unix_ns = p->start_ns, .duration_ns = p->duration_ns,
			    .period_measure = &cpu, .default_measure = p->preferred,
			    .period = llround(fmin(p->cpu_ns / fmax(p->samples, 1), MOST_VALUE))));
	if (deflateInit2(&z, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");

	uLong room = deflateBound(&z, header->len + p->parts->len);
	Bytef *out = g_malloc(room);

	z.next_out = out;
	z.avail_out = (uInt)room;
	z.next_in = p->parts->data;
	z.avail_in = p->parts->len;
	deflate(&z, Z_NO_FLUSH);
	z.next_in = header->data;
	z.avail_in = header->len;
	deflate(&z, Z_FINISH);
	deflateEnd(&z);
	return g_bytes_new_take(g_realloc(out, z.total_out), z.total_out);
}

void pprof_free(struct pprof *p)
{
	if (!p)
		return;
	g_byte_array_unref(p->parts);
	intern_free(p->strings);
	intern_free(p->mappings);
	intern_free(p->frames);
	g_array_unref(p->carried);
	g_free(p);
}
