#include "agent/labels/cgroup.h"
#include "tests/unit/fixtures.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void services_come_from_units_and_containers(void **state)
{
	const char *const cases[][3] = {
		{ "0::/system.slice/redis-server.service\n", "redis-server", "" },
		{ "3:cpu:/system.slice\n1:name=systemd:/system.slice/a@b.service/sub\n0::/\n",
		  "a@b", "" },
		{ "0::/user.slice/user-1.slice/session-3.scope\n", "", "" },
		{ "0::/user.slice/user@1.service/app.slice/vte-spawn.scope\n", "", "" },
		{ "0::/system.slice/docker-" CONTAINER ".scope\n", "", "0123456789ab" },
		{ "4:memory:/kubepods/burstable/pod1/" CONTAINER "\n", "", "0123456789ab" },
		{ "", "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cgroup_labels labels = cgroup_parse(cases[i][0]);

		assert_string_equal(labels.unit, cases[i][1]);
		assert_string_equal(labels.container, cases[i][2]);
	}
}

RUN_TESTS(TEST(services_come_from_units_and_containers))
