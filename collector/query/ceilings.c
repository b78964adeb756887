#include "collector/query/ceilings.h"

json_t *budget_to_json(double cores, double percent)
{
	if (cores > 0)
		return json_pack("{sf sf}", "cores", cores, "percent", percent);
	return json_pack("{sn sn ss}", "cores", "percent", "reason",
			 "none is set, or the agent is too old to report it");
}

json_t *memory_to_json(const struct batch_memory *m)
{
	if (!m->resident_bytes)
		return json_pack("{sn sn sn sn ss}", "resident_bytes", "peak_bytes", "bpf_bytes",
				 "limit_bytes", "reason", "the agent did not report its memory");
	return json_pack("{sI sI sI so ss*}", "resident_bytes", (json_int_t)m->resident_bytes,
			 "peak_bytes", (json_int_t)m->peak_bytes, "bpf_bytes",
			 (json_int_t)m->bpf_bytes, "limit_bytes",
			 m->limit_bytes ? json_integer((json_int_t)m->limit_bytes) : json_null(),
			 "reason", m->limit_bytes ? NULL : "no limit is set");
}
