#include "agent/labels/filter.h"
#include "agent/pods/events.h"
#include "base/clock.h"
#include "tests/unit/fixtures.h"

#define UID "7fda01c4-0ece-403d-88b4-c371d66d132a"
#define OWNED(kind, name)                                                                          \
	"'ownerReferences':[{'controller':true,'kind':'" kind "','name':'" name "'}]"
#define EVENT(type, uid) "{'type':'" type "','object':{'metadata':{'name':'p','uid':'" uid "'}}}\n"

/* With ' for each ". */
static char *to_json(const char *text)
{
	return g_strdelimit(g_strdup(text), "'", '"');
}

G_GNUC_PRINTF(2, 3)
static struct pod *parse(const struct pod *before, const char *format, ...)
{
	g_autoptr(GArray) wanted = ARRAY_OF(struct env_label);
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdelimit(g_strdup_vprintf(format, args), "'", '"');
	va_end(args);
	json_auto_t *object = json_loads(text, 0, NULL);

	assert_non_null(object);
	return pod_parse(object, wanted, before);
}

static void a_workload_keeps_its_name_whatever_its_pods_are_called(void **state)
{
	const char *const cases[][3] = {
		{ OWNED("ReplicaSet", "a-b-5d8f") ",'labels':{'pod-template-hash':'5d8f'}", "a-b",
		  "Deployment" },
		{ OWNED("ReplicaSet", "a-77") ",'labels':{'rollouts-pod-template-hash':'77'}", "a",
		  "Rollout" },
		{ OWNED("ReplicaSet", "by-hand"), "by-hand", "ReplicaSet" },
		{ OWNED("StatefulSet", "db"), "db", "StatefulSet" },
		{ OWNED("Job", "nightly-29975040"), "nightly", "CronJob" },
		{ OWNED("Job", "backup-20261230"), "backup-20261230", "Job" },
		{ OWNED("Node", "n-1"), "etcd", "StaticPod" },
		{ "'ownerReferences':[{'kind':'ConfigMap','name':'x'}]", "etcd-n-1", "Pod" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Pod) pod =
			parse(NULL, "{'metadata':{'name':'etcd-n-1',%s}}", cases[i][0]);

		assert_string_equal(pod->workload, cases[i][1]);
		assert_string_equal(pod->workload_kind, cases[i][2]);
	}
}

static void a_static_pod_goes_by_the_uid_in_its_cgroup(void **state)
{
	g_autoptr(Pod) pod =
		parse(NULL, "{'metadata':{'uid':'" UID
			    "','annotations':{'kubernetes.io/config.mirror':'1864dd05'}}}");

	assert_string_equal(pod->uid, "1864dd05");
}

static struct pod *with_image(const struct pod *before, const char *image, char id, char last)
{
	return parse(
		before,
		"{'spec':{'initContainers':[{'name':'c','image':'%s'}]},'status':{"
		"'initContainerStatuses':[{'name':'c','containerID':'cri-o://%c123456789abcdef',"
		"'lastState':{'terminated':{'containerID':'cri-o://%c123456789abcdef'}}}]}}",
		image, id, last);
}

static void a_version_is_the_tag_of_the_image_that_a_container_started_with(void **state)
{
	const char *const cases[][2] = {
		{ "redis", "latest" },
		{ "example.org:5000/redis", "latest" },
		{ "example.org:5000/a/redis:7.2-x", "7.2-x" },
		{ "redis:7@sha256:00112233445566778899", "7" },
		{ "redis@sha256:00112233445566778899", "001122334455" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Pod) first = with_image(NULL, cases[i][0], 'b', 'a');
		g_autoptr(Pod) changed = with_image(first, "redis:8", 'b', 'a');
		g_autoptr(Pod) restarted = with_image(changed, "redis:8", 'c', 'b');

		assert_string_equal(pod_container(first, "a123456789ab")->version, "");
		assert_string_equal(pod_container(changed, "b123456789ab")->version, cases[i][1]);
		assert_string_equal(pod_container(restarted, "b123456789ab")->version, cases[i][1]);
		assert_string_equal(pod_container(restarted, "c123456789ab")->version, "8");
		assert_null(pod_container(restarted, "a123456789ab"));
	}
}

static bool feed(struct pod_events *e, const char *text, int64_t now_ns)
{
	g_autofree char *json = to_json(text);
	bool goes_on = true;

	for (const char *byte = json; *byte; byte++)
		goes_on = pod_events_feed(e, byte, 1, now_ns);
	return goes_on;
}

static bool has(const struct pod_events *e, const char *uid)
{
	g_autoptr(Pod) pod = pods_find(e->pods, uid);

	return pod != NULL;
}

static void pods_that_go_stay_for_their_last_samples(void **state)
{
	g_autoptr(GArray) wanted = ARRAY_OF(struct env_label);
	g_autoptr(Pods) pods = pods_new(wanted);
	struct pod_events e = { pods };

	assert_true(feed(&e, EVENT("ADDED", "a") EVENT("ADDED", "b") EVENT("ADDED", "c"), 0));
	feed(&e,
	     EVENT("DELETED",
		   "a") "{'type':'BOOKMARK','object':{'metadata':{'resourceVersion':'7'}}}\n{'ty",
	     0);
	pod_events_end(&e);
	assert_string_equal(e.bookmark, "7");
	assert_true(has(&e, "a"));

	pod_events_begin(&e, HOUR);
	feed(&e, EVENT("MODIFIED", "c"), 2 * HOUR);
	assert_true(!has(&e, "a") && has(&e, "b"));
	assert_true(feed(&e, "{'type':'ERROR','object':{'code':410}}\n", 2 * HOUR));
	pod_events_end(&e);

	/* b went while nobody watched. */
	pod_events_begin(&e, 3 * HOUR);
	feed(&e, EVENT("ADDED", "c"), 3 * HOUR);
	feed(&e, EVENT("ADDED", "d"), 4 * HOUR);
	assert_true(!has(&e, "b") && has(&e, "c") && has(&e, "d"));
	assert_false(feed(&e, "<html>\n", 4 * HOUR));
	pod_events_end(&e);
}

static void pods_past_a_limit_are_counted_and_the_rest_go_on(void **state)
{
	g_autoptr(GArray) wanted = ARRAY_OF(struct env_label);
	g_autoptr(Pods) pods = pods_new(wanted);
	g_autofree char *huge = g_strnfill(POD_EVENT_MAX_BYTES, ' ');
	struct pod_events e = { pods };

	pod_events_feed(&e, huge, strlen(huge), 0);
	feed(&e, EVENT("ADDED", "huge"), 0);
	for (int i = 0; i <= PODS_MAX; i++) {
		g_autofree char *event = g_strdup_printf(EVENT("ADDED", "%d"), i);

		assert_true(feed(&e, event, 0));
	}
	assert_int_equal(e.skipped, 2);
	assert_int_equal(pods_count(pods), PODS_MAX);
	pod_events_end(&e);
}

static void a_rule_on_a_pods_label_keeps_nothing_that_it_cannot_judge(void **state)
{
	const struct {
		const char *rule;
		bool needs_pod, needs_container;
	} cases[] = { { "namespace=vault", true, false }, { "team=keys", true, false },
		      { "container=vault", true, true },  { "pod=vault-0", true, false },
		      { "process=vault", false, false },  { "cgroup=/a", false, false } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO_SETTINGS struct settings s = { 0 };
		g_autofree char *text = g_strdup_printf(
			"kubernetes-node: n\npod-label: [team]\nexclude: [%s]", cases[i].rule);
		struct error err;

		settings_init(&s);
		assert_int_equal(settings_read(&s, "file", text, strlen(text), &err), 0);
		assert_int_equal(settings_check(&s, &err), 0);
		assert_int_equal(filter_needs_pod(&s, POD_UNKNOWN), cases[i].needs_pod);
		assert_int_equal(filter_needs_pod(&s, POD_CONTAINER_UNKNOWN),
				 cases[i].needs_container);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_workload_keeps_its_name_whatever_its_pods_are_called),
		cmocka_unit_test(a_static_pod_goes_by_the_uid_in_its_cgroup),
		cmocka_unit_test(a_version_is_the_tag_of_the_image_that_a_container_started_with),
		cmocka_unit_test(pods_that_go_stay_for_their_last_samples),
		cmocka_unit_test(pods_past_a_limit_are_counted_and_the_rest_go_on),
		cmocka_unit_test(a_rule_on_a_pods_label_keeps_nothing_that_it_cannot_judge),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
