#include "agent/labels/memberships.h"
#include "agent/labels/variables.h"
#include "tests/unit/fixtures.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define SHORT "0123456789ab"
#define NODE "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define UID "7fda01c4-0ece-403d-88b4-c371d66d132a"
#define POD_SLICE "kubepods-burstable-pod7fda01c4_0ece_403d_88b4_c371d66d132a.slice"
#define STATIC "1864dd0546310be9937c37cf88024cb8"
#define USER "U/user.slice/user-1.slice/user@1.service/"

static void units_containers_and_pods_come_from_paths(void **state)
{
	const char *const cases[][4] = {
		{ "U/system.slice/redis-server.service/", "redis-server", "", "" },
		{ "O/system.slice/x.service/\nS/system.slice/a@b.service/sub/\nU/", "a@b", "", "" },
		{ "U/system.slice/_io.service/", "io", "", "" },
		{ "U/user.slice/user-1.slice/session-3.scope/", "", "", "" },
		{ USER "app.slice/vte-spawn.scope/", "", "", "" },
		{ USER "app.slice/mpd.service/", "mpd", "", "" },
		{ "O/docker/" ID "/", SHORT, SHORT, "" },
		{ "U/system.slice/docker-" ID ".scope/system.slice/cron.service/", SHORT, SHORT,
		  "" },
		{ USER "user.slice/libpod-" ID ".scope/container/", SHORT, SHORT, "" },
		{ USER "user.slice/libpod-conmon-" ID ".scope/", "", "", "" },
		{ "U/system.slice/web.service/libpod-payload-" ID "/", SHORT, SHORT, "" },
		{ "U/system.slice/web.service/runtime/", "web", "", "" },
		{ "U/system.slice/" ID ".service/", ID, "", "" },
		{ "U/machine.slice/machine-libpod_pod_" ID ".slice/", "", "", "" },
		{ "O/libpod_parent/" NODE "/conmon/", "", "", "" },
		{ "O/libpod_parent/" NODE "/libpod-" ID "/", SHORT, SHORT, "" },
		{ "O/kubepods/burstable/pod" UID "/" ID "/", SHORT, SHORT, UID },
		{ "O/kubepods/pod" STATIC "/crio-" ID "/", SHORT, SHORT, STATIC },
		{ "U/kubepods.slice/kubepods-pod" STATIC ".slice/", "", "", STATIC },
		{ "U/kubepods.slice/" POD_SLICE "/crio-conmon-" ID ".scope/", "", "", UID },
		{ "U/system.slice/containerd.service/\nS/system.slice/containerd.service/" POD_SLICE
		  ":cri-containerd:" ID "/",
		  SHORT, SHORT, UID },
		{ "U/docker/" NODE "/\nO/docker/" NODE "/kubelet.slice/kubelet-" POD_SLICE
		  "/cri-containerd-" ID ".scope/\nO/docker/" NODE "/",
		  SHORT, SHORT, UID },
		{ "U/podcasts/pod1/0" ID "/", "", "", "" },
		{ "", "", "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cgroup_labels labels = cgroup_parse(cases[i][0]);

		assert_string_equal(cgroup_service(&labels), cases[i][1]);
		assert_string_equal(labels.container, cases[i][2]);
		assert_string_equal(labels.pod, cases[i][3]);
	}
}

/* text is "NAME VALUE NAME VALUE ..". */
static void configure(struct settings *s, const char *text)
{
	g_auto(GStrv) words = g_strsplit(text, " ", -1);
	struct error err;

	settings_init(s);
	for (char **word = words; *word; word += 2)
		if (settings_set(s, word[0], word[1], &err) < 0)
			fail_msg("%s", err.text);
}

static void a_cgroup_is_refused_only_if_none_of_its_samples_could_be_kept(void **state)
{
	const struct {
		const char *settings, *path;
		bool asks_agent, admitted;
	} cases[] = {
		{ "exclude cgroup=/a", "/a/b/", false, false },
		{ "exclude cgroup=/a", "/ab/", false, true },
		{ "exclude cgroup=/", "/", false, false },
		{ "include cgroup=/a", "/b/", false, false },
		{ "include cgroup=/a include process=x", "/b/", false, true },
		{ "include service=a", "/b.service/", true, false },
		{ "include service=a", "/login.scope/", true, true },
		{ "include container=" ID, "/login.scope/", true, false },
		{ "exclude service=" ID, "/docker/" ID "/", true, false },
		{ "exclude service!=a", "/b.service/", true, false },
		{ "exclude service=a env-label service=S", "/a.service/", true, false },
		{ "exclude service!=a env-label service=S", "/b.service/", false, true },
		{ "include service=a env-label service=S", "/b.service/", false, true },
		{ "exclude pod= label pod=web-0", "/", false, true },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO_SETTINGS struct settings s = { 0 };
		g_autofree char *line = g_strconcat("U", cases[i].path, NULL);
		struct cgroup_labels labels = cgroup_parse(line);

		configure(&s, cases[i].settings);
		if (filter_plan(&s).agent_judges != cases[i].asks_agent ||
		    filter_admits(&s, &labels, filter_match_path(&s, cases[i].path)) !=
			    cases[i].admitted)
			fail_msg("%s, for %s", cases[i].settings, cases[i].path);
	}
}

static void memberships_are_forgotten_only_after_the_programs_forget_them(void **state)
{
	static volatile __u64 admissions[ADMISSION_SETS * ADMISSION_WAYS];
	static struct membership_record r = { .whole = true, .text = "U/a.service/\n" };
	const uint64_t kept = 1 << ADMISSION_BITS, forgotten = 2 * kept;
	AUTO_SETTINGS struct settings s = { 0 };

	configure(&s, "exclude service=a");

	struct memberships *table = memberships_new(&s, admissions);
	for (uint64_t i = 1; i < 2 * G_N_ELEMENTS(admissions); i++) {
		r.membership = i * kept;
		memberships_learn(table, &r, strlen(r.text));
	}
	admissions[3] = kept | ADMISSION_PENDING;
	memberships_tidy(table);
	memberships_answer(table, memberships_find(table, kept));
	assert_int_equal(admissions[3], kept | ADMISSION_REFUSED);

	admissions[4] = forgotten | ADMISSION_GRANTED;
	assert_null(memberships_find(table, forgotten));
	assert_int_equal(admissions[4], ADMISSION_NONE);
	memberships_free(table);
}

/* In text, | stands for NUL. The copy has no byte to spare, so that ASan sees any overrun. */
static char **pick_team(const char *text)
{
	AUTO_SETTINGS struct settings s = { 0 };
	size_t len = strlen(text);
	g_autofree char *bytes = g_malloc(MAX(len, 1));

	for (size_t i = 0; i < len; i++)
		bytes[i] = (char)(text[i] == '|' ? 0 : text[i]);
	configure(&s, "env-label TEAM");
	return variables_pick(s.env_labels, bytes, len);
}

static void a_variable_is_right_or_missing(void **state)
{
	const char *const cases[][2] = {
		{ "TEAMS=x|MY_TEAM=y|TEAM=a=b|TEAM=c|", "a=b" },
		{ "TEAM=|TEAM=c|", "" },
		{ "A=1|odd|TEAM=a|", "a" },
		{ "A=1|TEAM=cut", "" },
		{ "TEAM=a|cut", "a" },
		{ "TEAM=a|b|C=1|", "" },
		{ "", "" },
		{ "|||TEAM=tail|", NULL },
		{ "6379|TEAM=tail|", NULL },
		{ "TEAM=title|||||", NULL },
		{ "worker     TEAM=tail|", NULL },
		{ "TEAM=endless", NULL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(GStrv) values = pick_team(cases[i][0]);

		if (g_strcmp0(values ? values[0] : NULL, cases[i][1]) != 0)
			fail_msg("%s", cases[i][0]);
	}
}

static void a_long_value_is_cut_between_characters(void **state)
{
	g_autofree char *filler = g_strnfill(LABEL_MAX_VALUE - 1, 'x');
	g_autofree char *text = g_strconcat("TEAM=", filler, "€€|", NULL);
	g_auto(GStrv) values = pick_team(text);

	assert_string_equal(values[0], filler);
}

RUN_TESTS(TEST(units_containers_and_pods_come_from_paths),
	  TEST(a_cgroup_is_refused_only_if_none_of_its_samples_could_be_kept),
	  TEST(memberships_are_forgotten_only_after_the_programs_forget_them),
	  TEST(a_variable_is_right_or_missing), TEST(a_long_value_is_cut_between_characters))
