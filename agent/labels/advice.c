#include "agent/labels/advice.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/log.h"

#define HOST_CGROUP_NAMESPACE 0xEFFFFFFBU

static bool in_cgroup_namespace(void)
{
	struct stat st;

	return stat("/proc/self/ns/cgroup", &st) == 0 && st.st_ino != HOST_CGROUP_NAMESPACE;
}

static bool cgroup_exists(const char *path)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	bool found = false;

	if (!mounts)
		return false;
	for (const struct mntent *m; !found && (m = getmntent(mounts));) {
		g_autofree char *folder = g_strconcat(m->mnt_dir, path, NULL);

		found = g_str_has_prefix(m->mnt_type, "cgroup") &&
			g_file_test(folder, G_FILE_TEST_IS_DIR);
	}
	endmntent(mounts);
	return found;
}

static void advise_on_path(const struct rule *rule)
{
	if (in_cgroup_namespace())
		log_warn("%s: cannot look for the cgroup %s from inside a cgroup namespace; check "
			 "that this is its whole path, as the host sees it",
			 rule->place, rule->test.value);
	else if (!cgroup_exists(rule->path))
		log_warn("%s: there is no cgroup %s yet; the rule will apply once there is",
			 rule->place, rule->test.value);
}

void advise_on_rules(const struct settings *s)
{
	ARRAY_EACH(const struct rule, rule, s->rules) {
		const struct label_test *test = &rule->test;

		if (rule->path)
			advise_on_path(rule);
		else if (strcmp(test->name, "service") == 0 && !test->regex &&
			 g_str_has_suffix(test->value, ".service"))
			log_warn("%s: '%s' matches no systemd service; leave out '.service'",
				 rule->place, test->value);
	}
}
