import type { Timeline } from "./answers";
import { useAnswer, type Asked } from "./ask";
import type { Changes, Place } from "./place";

export interface Period extends Asked<Timeline> {
	/** The selection with its ages resolved, so that further answers are about the same time. */
	fixed?: Changes;
	/** The same, in the timeline's steps. */
	stepped?: Changes;
}

export function usePeriod(place: Place): Period {
	const asked = useAnswer("timeline", place.selection);
	if (!asked.answer?.span) return asked;

	const { since, until, step_ns } = asked.answer;
	const fixed = { ...place.selection, since, until };
	return { ...asked, fixed, stepped: { ...fixed, step: `${step_ns / 1e6}ms` } };
}
