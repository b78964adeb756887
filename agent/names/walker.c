#include "agent/names/walker.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

#include "agent/names/fetch.h"
#include "agent/names/files.h"
#include "agent/names/kernel.h"
#include "agent/names/memo.h"
#include "agent/names/skid.h"
#include "base/clock.h"

#define DELETED " (deleted)"
#define MAX_REREAD_MAPPINGS 128

static const struct frame unknown_frame = { "", "[unknown]", .name = "[unknown]" };
static const struct frame exec_frame = { "", "[exec]", .name = "[exec]" };
static const struct frame signal_frame = { "", "[signal]", .name = "[signal]" };
static const struct frame cut_frame = { "", "[cut]", .name = "[cut]" };
static const struct step unknown_step = { STEP_UNKNOWN };

struct walker {
	struct processes *processes;
	struct kernel *kernel;
	struct files *files;
	struct jit *jit;
	struct image *vdso;
	struct memo vdso_memo;
	GStringChunk *names;
	uint64_t stacks_shed;
	int64_t doubted_ns;
};

/* The naming of one sample. */
struct task {
	struct walker *walker;
	struct process *process;
	const struct sample_record *sample;
	struct seeker who;
	struct frame *frames;
	bool met_foreign_file;
};

/* Every 64-bit process has the same vDSO as this one. */
static struct image *read_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the address as a number */
	const Elf64_Ehdr *h = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct image *image = NULL;
	struct error err;

	if (h)
		image_from_memory(h, h->e_shoff + (size_t)h->e_shnum * h->e_shentsize, &image,
				  &err);
	return image;
}

struct walker *walker_new(struct processes *table, struct kernel *kernel)
{
	struct walker *w = g_new(struct walker, 1);

	*w = (struct walker){ table,     kernel,      files_new(),
			      jit_new(), read_vdso(), .names = g_string_chunk_new(1024) };
	return w;
}

static const char *module_name(struct walker *w, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	if (!*name)
		return "[anon]";
	if (!g_str_has_suffix(name, DELETED))
		return name;
	g_autofree char *bare = g_strndup(name, strlen(name) - strlen(DELETED));
	return g_string_chunk_insert_const(w->names, bare);
}

static uint64_t offset_in(const struct backing *b, uint64_t address)
{
	return address - b->start + b->offset + b->shift;
}

static bool place_in_vdso(struct walker *w, const struct backing *b, uint64_t address,
			  struct file_place *out)
{
	if (!w->vdso || strcmp(b->path, "[vdso]") != 0 || b->start <= UINT32_MAX)
		return false;

	uint64_t at = image_address(w->vdso, address - b->start);
	const struct known_place *known = memo_find(&w->vdso_memo, at);
	struct place place;

	if (!known) {
		image_place(w->vdso, -1, at, &place);
		known = memo_add(&w->vdso_memo, at, &place);
	}
	*out = (struct file_place){ w->vdso, at, known->start, known->name, known->step, true };
	return true;
}

/* The same could happen to a library that was unloaded, and then other code would have its place.
 */
static bool holds_copy(struct task *t, struct mapping *m, uint64_t address)
{
	struct backing *b = m->under;
	const struct image *image =
		b && m->copy == COPY_UNCHECKED ? files_image(t->walker->files, &t->who, b) : NULL;

	if (!image)
		return b && m->copy == COPY_TRUE;

	/* From /proc, the offset is a guess that holds if the file is loaded as it is laid out. */
	uint64_t guess = offset_in(b, address), loaded = image_offset_of_loaded(image, guess);
	bool known, same = fetch_same_code(&t->who, b, address, guess, &known);

	if (known && !same && loaded != guess &&
	    fetch_same_code(&t->who, b, address, loaded, &known)) {
		b->shift += loaded - guess;
		same = true;
	}
	/* If it is too late to look: a program, unlike a library, is never unloaded. */
	m->copy = (known ? same : b->is_program) ? COPY_TRUE : COPY_FALSE;
	return m->copy == COPY_TRUE;
}

static const struct backing *place_in_file(struct task *t, struct mapping *m, uint64_t address,
					   struct file_place *out)
{
	struct files *files = t->walker->files;

	if (place_in_vdso(t->walker, m->own, address, out) ||
	    (backing_is_file(m->own) &&
	     files_place(files, &t->who, m->own, offset_in(m->own, address), out)))
		return m->own;
	if (holds_copy(t, m, address) &&
	    files_place(files, &t->who, m->under, offset_in(m->under, address), out))
		return m->under;
	return NULL;
}

/* A library that was found only after lost events may have taken another's place. */
static bool was_there(const struct task *t, const struct backing *b)
{
	return !backing_is_file(b) || b->is_program || b->time_ns <= t->who.alive_ns;
}

static bool name_address(struct task *t, uint64_t address, struct frame *out, struct spot *spot)
{
	struct mapping *m = t->process ? mappings_at(t->process->mappings, address) : NULL;
	struct file_place place;

	if (!m || !was_there(t, m->own))
		return false;

	const struct backing *file = place_in_file(t, m, address, &place);
	*out = (struct frame){ "", module_name(t->walker, (file ? file : m->own)->path) };
	*spot = (struct spot){ &unknown_step };
	if (file) {
		uint32_t offset = (uint32_t)(place.address - place.start);

		*out = (struct frame){ place.image->id, out->module, place.start, place.name,
				       offset };
		*spot = (struct spot){ place.step, place.name ? address - offset : 0 };
		t->met_foreign_file |= !place.ours;
	} else if (could_be_copy(m->own->path) && !m->own->is_program) {
		jit_name(t->walker->jit, &t->who, t->process, t->sample->own_pid, m, address, out,
			 spot);
	} else {
		/* The offset of other memory is its address, which should not leave the host. */
		out->start = backing_is_file(m->own) ? offset_in(m->own, address)
						     : address - m->own->start;
	}
	if (spot->step->kind == STEP_SIGNAL)
		*out = signal_frame;
	return true;
}

static bool name_frame(void *task, size_t depth, uint64_t address, struct spot *out)
{
	struct task *t = task;

	return name_address(t, address, &t->frames[depth], out);
}

/* Its next samples may be read only when it has gone, and its container with it. */
static void hold_files_of_young(struct task *t)
{
	struct process *p = t->process;

	if (!t->met_foreign_file || t->who.alive_ns - p->began_ns > YOUNG_PROCESS_NS)
		return;
	ARRAY_EACH(struct mapping, m, p->mappings) {
		if (backing_is_file(m->own) && !m->own->file.inode)
			files_image(t->walker->files, &t->who, m->own);
		if (m->under && m->copy == COPY_UNCHECKED && !m->under->file.inode)
			files_image(t->walker->files, &t->who, m->under);
	}
}

/* The addresses are then the old program's, and the mappings the new one's. */
static bool is_loading(const struct process *p, const struct sample_record *r)
{
	return (r->flags & SAMPLE_IN_EXEC) &&
	       (!p || !r->start_stack ||
		(p->start_stack ? p->start_stack != r->start_stack : !p->forked));
}

/* The kernel does not report mremap(). The next sample will have /proc read again. */
static void doubt_mappings(struct task *t)
{
	struct process *p = t->process;
	int64_t now_ns = t->who.alive_ns;

	if (!p || !t->sample->start_stack || (t->sample->flags & SAMPLE_IN_EXEC) ||
	    now_ns < p->known_ns || now_ns - t->walker->doubted_ns < SECOND ||
	    p->mappings->len >= MAX_REREAD_MAPPINGS)
		return;
	t->walker->doubted_ns = now_ns;
	p->known_ns = 0;
}

static size_t name_user_frames(struct task *t, bool *whole)
{
	const struct sample_record *r = t->sample;

	/* The kernel's own workers in a process, such as io_uring's, have the address 0. */
	if (!r->user_frames || !r->frames[r->kernel_frames])
		return 0;
	if (is_loading(t->process, r)) {
		*t->frames = exec_frame;
		return 1;
	}

	size_t depth = unwind(host_machine, r, name_frame, t, whole);
	if (depth == 0) {
		t->frames[depth++] = unknown_frame;
		doubt_mappings(t);
	}
	hold_files_of_young(t);
	return depth;
}

/* The stack is from the interrupt, a little after the event. */
static void move_to_event(struct task *t, struct stack *out)
{
	uint64_t address = t->sample->window.opened_at;
	struct frame exact;
	struct spot spot;

	if (is_kernel_address(address))
		kernel_name(t->walker->kernel, address, &exact);
	else if (is_loading(t->process, t->sample) || !name_address(t, address, &exact, &spot))
		return;
	out->depth = skid_undo(out->frames, out->depth, &exact);
}

void walker_name(struct walker *w, struct process *p, const struct sample_record *r,
		 struct stack *out)
{
	struct task t = { w, p, r, .frames = out->frames + r->kernel_frames };
	bool whole = true;
	struct spot spot;

	files_trim(w->files);
	jit_trim(w->jit);
	kernel_prepare(w->kernel, (const uint64_t *)r->frames, r->kernel_frames);
	if (p)
		t.who = seeker_of(w->processes, p, r);
	w->stacks_shed += (r->flags & SAMPLE_STACK_SHED) != 0;
	/* A return address can be the first byte of the next function; the call is just before it.
	 */
	for (size_t i = 0; i < r->kernel_frames; i++)
		kernel_name(w->kernel, r->frames[i] - (i > 0), &out->frames[i]);

	size_t n_user = name_user_frames(&t, &whole);
	out->function = n_user ? t.frames : out->frames;
	out->depth = r->kernel_frames + n_user;
	if (out->depth == 0)
		out->frames[out->depth++] = unknown_frame;
	if (!whole || r->kernel_frames == SAMPLE_MAX_FRAMES)
		out->frames[out->depth++] = cut_frame;

	if (r->weight && r->window.opened_at)
		move_to_event(&t, out);

	out->opened_in = (struct frame){ 0 };
	if (r->window.status != WINDOW_VALID)
		return;
	if (is_kernel_address(r->window.opened_at))
		kernel_name(w->kernel, r->window.opened_at, &out->opened_in);
	else if (!is_loading(p, r))
		name_address(&t, r->window.opened_at, &out->opened_in, &spot);
}

void walker_tidy(struct walker *w, int64_t now_ns, late_name_fn *fn, void *ctx)
{
	g_string_chunk_clear(w->names);
	files_tidy(w->files, now_ns);
	jit_tidy(w->jit, w->processes, fn, ctx);
}

void walker_limit(struct walker *w, size_t bytes)
{
	/* Few hosts fill both, and there the memory limit lowers them. */
	files_limit(w->files, bytes);
	jit_limit(w->jit, bytes / 4);
}

size_t walker_bytes(const struct walker *w)
{
	return files_bytes(w->files) + jit_bytes(w->jit);
}

void walker_charge(struct walker *w, struct batch *b)
{
	batch_add_loss(b, "unreadable_files",
		       files_take_unreadable(w->files) + jit_take_unreadable(w->jit), false);
	batch_add_loss(b, "mappings_dropped", mappings_take_dropped(), false);
	batch_add_loss(b, "stacks_shed", w->stacks_shed, false);
	w->stacks_shed = 0;
}

void walker_free(struct walker *w)
{
	if (!w)
		return;
	files_free(w->files);
	jit_free(w->jit);
	image_free(w->vdso);
	memo_clear(&w->vdso_memo);
	g_string_chunk_free(w->names);
	g_free(w);
}
