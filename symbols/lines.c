#include "symbols/lines.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

#define MAX_NESTING 128

struct lines {
	Dwarf *dwarf, *supplement;
	GString *path;
};

static bool needs_supplement(Dwarf *dwarf)
{
	const char *path;
	const void *id;

	return dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &id) > 0;
}

struct lines *lines_open(int fd, int supplement_fd)
{
	g_autoptr(Lines) l = g_new0(struct lines, 1);

	l->path = g_string_new(NULL);
	l->dwarf = dwarf_begin(fd, DWARF_C_READ);
	if (!l->dwarf)
		return NULL;
	if (needs_supplement(l->dwarf)) {
		/* Left without one, libdw would open whatever path the file names. */
		l->supplement = supplement_fd < 0 ? NULL : dwarf_begin(supplement_fd, DWARF_C_READ);
		if (!l->supplement || needs_supplement(l->supplement))
			return NULL;
		dwarf_setalt(l->dwarf, l->supplement);
	}
	return g_steal_pointer(&l);
}

/* libdw puts the compiler's folder before the files that are in it, but not before the others. */
static struct source_line place(struct lines *l, Dwarf_Die *unit, const char *file, int line)
{
	Dwarf_Attribute room;
	const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &room));

	if (!file || !*file || line <= 0)
		return (struct source_line){ 0 };
	if (*file == '/' || !folder || !*folder || strcmp(folder, ".") == 0 ||
	    (g_str_has_prefix(file, folder) && file[strlen(folder)] == '/'))
		g_string_assign(l->path, file);
	else
		g_string_printf(l->path, "%s/%s", folder, file);
	return (struct source_line){ l->path->str, (uint32_t)line };
}

static struct source_line line_in_unit(struct lines *l, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line = 0;

	dwarf_lineno(row, &line);
	return place(l, unit, dwarf_linesrc(row, NULL, NULL), line);
}

/* dwarf_decl_file() takes the file number 0 for none, but since DWARF 5 it is the main file. */
static struct source_line declaration(struct lines *l, Dwarf_Die *function)
{
	Dwarf_Attribute file;
	Dwarf_Files *files;
	Dwarf_Word number;
	Dwarf_Half version;
	Dwarf_Die unit;
	int line;

	if (dwarf_decl_line(function, &line) != 0 ||
	    dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &file), &number) != 0 ||
	    !dwarf_cu_die(file.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (number == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
		return (struct source_line){ 0 };
	return place(l, &unit, dwarf_filesrc(files, number, NULL, NULL), line);
}

static const char *name_of(Dwarf_Die *function)
{
	static const unsigned int kinds[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					      DW_AT_name };
	const char *name = NULL;
	Dwarf_Attribute room;

	for (size_t i = 0; !name && i < G_N_ELEMENTS(kinds); i++)
		name = dwarf_formstring(dwarf_attr_integrate(function, kinds[i], &room));
	return name;
}

static void visit_function(struct lines *l, Dwarf_Die *unit, Dwarf_Die *function,
			   source_function_fn *fn, void *ctx)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
		struct source_function f = { start, end - start, name_of(function),
					     declaration(l, function) };

		/* Older Go declares no line, but its first instruction has that of `func`. */
		if (!f.at.file)
			f.at = line_in_unit(l, unit, start);
		if (start < end)
			fn(ctx, &f);
	}
}

/* dwarf_getfuncs() would walk the units that dwz shares again for each one that imports them. */
static void visit_unit(struct lines *l, Dwarf_Die *unit, source_function_fn *fn, void *ctx)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(unit, &path[0]) == 0 ? 0 : -1;

	while (depth >= 0) {
		if (dwarf_tag(&path[depth]) == DW_TAG_subprogram)
			visit_function(l, unit, &path[depth], fn, ctx);
		if (depth + 1 < MAX_NESTING && dwarf_child(&path[depth], &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
}

void lines_each_function(struct lines *l, source_function_fn *fn, void *ctx)
{
	Dwarf_Off next;
	Dwarf_Die unit;
	size_t header;

	/* Unlike dwarf_get_units(), this never looks for the .dwo files that units name. */
	for (Dwarf_Off at = 0; dwarf_nextcu(l->dwarf, at, &next, &header, NULL, NULL, NULL) == 0;
	     at = next) {
		if (dwarf_offdie(l->dwarf, at + header, &unit) &&
		    dwarf_tag(&unit) != DW_TAG_skeleton_unit &&
		    !dwarf_hasattr(&unit, DW_AT_GNU_dwo_name))
			visit_unit(l, &unit, fn, ctx);
	}
}

struct source_line lines_at(struct lines *l, uint64_t address)
{
	Dwarf_Die unit;

	if (!dwarf_addrdie(l->dwarf, address, &unit))
		return (struct source_line){ 0 };
	return line_in_unit(l, &unit, address);
}

void lines_free(struct lines *l)
{
	if (!l)
		return;
	dwarf_end(l->dwarf);
	dwarf_end(l->supplement);
	g_string_free(l->path, TRUE);
	g_free(l);
}
