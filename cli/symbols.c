/* saccade symbols upload */
#include <string.h>

#include "base/array.h"
#include "base/fd.h"
#include "base/fields.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/source.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/walk.h"
#include "collector/query/json.h"
#include "collector/query/query.h"
#include "symbols/debug_file.h"

static const struct flag flags[] = {
	{ "token-file", 0, "FILE", "the collector's admin.token" },
	{ "ca-file", 0, "FILE", "trust these certificates for https" },
	{ "format", 0, "FORMAT", "table, json" },
	{ 0 },
};

static const struct usage usage = {
	"saccade symbols",
	"upload URL FILE|DIR.. --token-file FILE",
	"Gives a collector debug files or unstripped programs, so that past and future profiles\n"
	"show their names, source files and lines. URL is $SACCADE_URL by default.",
	{ flags },
	false,
};

struct job {
	const char *const *named;
	GPtrArray *paths;
	guint supplements; /* which come first, so that the collector reads each file only once */
	json_t *files;
	int skipped, failed;
};

static void add_result(struct job *job, const char *path, json_t *result)
{
	g_autofree char *valid = g_utf8_make_valid(path, -1);
	json_t *file = json_pack("{ss}", "path", valid);

	json_object_update_new(file, result);
	json_object_del(file, "schema");
	json_array_append_new(job->files, file);
}

static void add_failure(struct job *job, const char *path, const char *reason)
{
	g_autofree char *valid = g_utf8_make_valid(reason, -1);

	log_info("cannot upload %s: %s", path, reason);
	add_result(job, path, json_pack("{ss ss}", "result", "failed", "reason", valid));
	job->failed++;
}

static void note_file(void *ctx, const struct walked *w)
{
	struct job *job = ctx;
	struct debug_file file = w->fd < 0 ? (struct debug_file){ 0 } : debug_file_survey(w->fd);
	const char *fault = w->reason ? w->reason : debug_file_fault(&file);

	if (!fault)
		g_ptr_array_insert(job->paths,
				   file.kind == DEBUG_SUPPLEMENT ? (int)job->supplements++ : -1,
				   g_strdup(w->path));
	else if (w->named || w->reason)
		add_failure(job, w->path, fault);
	else
		job->skipped++;
}

/* Fails only where the other files would fare no better. */
static int send_file(struct job *job, const struct source *to, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open_regular(path);
	json_t *answer = NULL;
	int rc = fd < 0 ? error_set(err, -EINVAL, "%s", g_strerror(-fd))
			: remote_send(to, "symbols", fd, &answer, err);

	if (rc == 0)
		add_result(job, path, answer);
	else if (rc == -ENODATA && !g_strv_contains(job->named, path))
		job->skipped++;
	else
		add_failure(job, path, err->text);
	return rc == -EINVAL || rc == -ENODATA ? 0 : rc;
}

static void add_count(struct table *t, const json_t *file, const char *key)
{
	if (json_object_get(file, key))
		table_cell(t, "%.0f", number_at(file, key));
	else
		table_cell(t, "-");
}

static void render_table(const struct job *job, GString *out)
{
	g_autoptr(Table) t = table_new();
	g_autoptr(GString) notes = g_string_new(NULL);
	size_t i, width = terminal_width();
	const json_t *file;

	table_column(t, "file", COLUMN_TEXT, 0);
	table_column(t, "id", COLUMN_TEXT, 1);
	table_column(t, "functions", COLUMN_NUMBER, 0);
	table_column(t, "with lines", COLUMN_NUMBER, 0);
	table_column(t, "result", COLUMN_TEXT, 0);
	json_array_foreach(job->files, i, file) {
		if (!json_object_get(file, "id"))
			continue;
		table_cell(t, "%s", text_at(file, "path"));
		table_cell(t, "%s", text_at(file, "id"));
		add_count(t, file, "functions");
		add_count(t, file, "with_lines");
		table_cell(t, "%s", text_at(file, "result"));
		if (*text_at(file, "reason"))
			wrap_text(notes, width, 2, "No lines for %s: %s.", text_at(file, "path"),
				  text_at(file, "reason"));
		if (is_content_id(text_at(file, "id")))
			wrap_text(notes, width, 2,
				  "%s has no build ID, so it matches only exact copies of itself; "
				  "link it with --build-id.",
				  text_at(file, "path"));
	}
	table_render(t, width, out);
	if (job->skipped)
		wrap_text(notes, width, 2, "Skipped %d that %s not ELF or %s no functions to name.",
			  job->skipped, job->skipped == 1 ? "is" : "are",
			  job->skipped == 1 ? "has" : "have");
	if (notes->len)
		g_string_append_printf(out, "\n%s", notes->str);
}

static int print(const struct job *job, bool as_json, struct error *err)
{
	g_autoptr(GString) out = g_string_new(NULL);

	if (as_json) {
		json_auto_t *answer =
			json_pack("{si sO si si}", "schema", QUERY_SCHEMA, "files", job->files,
				  "skipped", job->skipped, "failed", job->failed);
		g_autofree char *text = json_text(answer, JSON_INDENT(2));

		g_string_append(out, text);
	} else if (json_array_size(job->files) > (size_t)job->failed) {
		render_table(job, out);
	}
	return terminal_print(out, err);
}

static int upload(const struct source *to, const char *const *operands, bool as_json)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	json_auto_t *files = json_array();
	struct job job = { .named = operands, .paths = paths, .files = files };
	struct error err;
	guint sent = 0;

	walk(operands, note_file, &job);
	while (sent < paths->len && send_file(&job, to, paths->pdata[sent++], &err) == 0)
		;
	if (sent < paths->len)
		log_info("%u more %s not tried", paths->len - sent,
			 paths->len - sent == 1 ? "was" : "were");
	if (json_array_size(files) == 0)
		log_info(
			"found no ELF file with a symbol table or DWARF, and skipped %d; name debug "
			"files, or programs from before stripping",
			job.skipped);
	if (print(&job, as_json, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return job.failed || json_array_size(files) == 0 ? STATUS_FAILED : STATUS_DONE;
}

int symbols_main(int argc, char **argv)
{
	AUTO_ARGS struct args args = { 0 };
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;

	char **operands = args.operands;
	struct source to;
	struct error err;
	bool as_json;

	if (g_strcmp0(*operands++, "upload") != 0)
		return usage_fail(&usage, "write it as: saccade symbols upload URL FILE|DIR..");
	if (source_read_collector(args.flags, &operands, &to, &err) < 0 ||
	    terminal_wants_json(args.flags, &as_json, &err) < 0)
		return usage_fail(&usage, "%s", err.text);
	if (!*operands)
		return usage_fail(&usage, "name the debug files to upload, or their folder");
	return upload(&to, (const char *const *)operands, as_json);
}
