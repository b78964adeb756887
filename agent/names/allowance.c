#include "agent/names/allowance.h"

#include <glib.h>

#include "base/clock.h"

#define SHARE 10
#define MAX_DEBT_NS (30 * SECOND)

bool allowance_refuses(const struct allowance *a, uint32_t uid, uint64_t inode, bool costly,
		       int64_t now_ns)
{
	return (costly || (inode && a->slow_inodes[inode % ALLOWANCE_SLOTS] == inode)) &&
	       a->paid_off_ns[uid % ALLOWANCE_SLOTS] > now_ns + MAX_DEBT_NS;
}

bool allowance_charge(struct allowance *a, uint32_t uid, uint64_t inode, int64_t took_ns,
		      int64_t slow_ns, int64_t now_ns)
{
	int64_t *paid_off_ns = &a->paid_off_ns[uid % ALLOWANCE_SLOTS];

	if (took_ns < slow_ns)
		return false;
	*paid_off_ns = MAX(*paid_off_ns, now_ns) + SHARE * took_ns;
	if (inode)
		a->slow_inodes[inode % ALLOWANCE_SLOTS] = inode;
	return true;
}
