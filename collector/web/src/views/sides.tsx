// What a comparison compares: the form, and the question that follows from the address.
import type { Timeline } from "../data/answers";
import { local, zoned } from "../data/format";
import { go, type Changes, type Place } from "../data/place";
import { findShift } from "../data/series";
import { Field, submitted } from "../parts/controls";

const WAYS = {
	at: { title: "Around a time", fields: [["at", "At", "20m, or 2030-01-31 14:05"]] },
	ranges: {
		title: "Two ranges",
		fields: [
			["before", "Before", "25h..24h"],
			["after", "After", "1h..now"],
		],
	},
	labels: {
		title: "Two labels",
		fields: [
			["before-label", "Before", "version=1"],
			["after-label", "After", "version=2"],
		],
	},
};
type Way = keyof typeof WAYS;

const namesOf = (way: Way) => WAYS[way].fields.map(([name]) => name);
const ALL_WAYS = Object.keys(WAYS) as Way[];
const NO_SIDES = Object.fromEntries(ALL_WAYS.flatMap(namesOf).map((name) => [name, null]));

const givenWay = (place: Place) =>
	ALL_WAYS.find((way) => namesOf(way).some((name) => place.get(name)));

function wayOf(place: Place): Way {
	return givenWay(place) ?? ALL_WAYS.find((way) => way === place.get("way")) ?? "at";
}

/** Without a time, it is that of the clearest shift, or else the middle. */
export const needsTime = (place: Place) => wayOf(place) === "at" && !givenWay(place);

export function likelyTime({ times, cores }: Timeline): string {
	return times[findShift(cores)?.index ?? times.length >> 1];
}

export function questionOf(place: Place, at?: string): Changes | undefined {
	if (!givenWay(place) && !at) return undefined;
	const hasWork = place.get("per") === "request";
	const times =
		wayOf(place) === "ranges"
			? { since: null, until: null }
			: { since: place.get("since") ?? (at && "1h") };
	return {
		...place.selection,
		...times,
		...place.pick(
			...Object.keys(NO_SIDES),
			"per",
			"threshold",
			"inclusive",
			...(hasWork ? ["work-before", "work-after"] : []),
		),
		...(at && { at }),
	};
}

export function SidesForm({ place, at }: { place: Place; at?: string }) {
	const way = wayOf(place);
	const per = place.get("per") ?? "time";
	const submit = (event: SubmitEvent) => {
		const fields = submitted(event);
		for (const name of ["at", "before", "after"])
			fields[name] &&= fields[name].split("..").map(zoned).join("..");
		go(place.with({ ...fields, way }));
	};
	return (
		<form class="card sides" aria-label="What to compare" onSubmit={submit}>
			<div class="ages" role="group" aria-label="Compare">
				{ALL_WAYS.map((each) => (
					<a
						href={place.with(each === way ? {} : { ...NO_SIDES, way: each })}
						aria-current={each === way}
					>
						{WAYS[each].title}
					</a>
				))}
			</div>
			{WAYS[way].fields.map(([name, label, example]) => (
				<Field
					key={name}
					name={name}
					label={label}
					example={example}
					value={local(place.get(name) ?? at)}
				/>
			))}
			<label class="field">
				Per
				<select value={per} onChange={(e) => go(place.with({ per: e.currentTarget.value }))}>
					<option value="time">unit of time</option>
					<option value="share">share of the selection</option>
					<option value="request">request</option>
				</select>
			</label>
			{per === "request" &&
				["before", "after"].map((side) => (
					<Field
						key={side}
						name={`work-${side}`}
						label={`Requests ${side}`}
						example="120k"
						value={place.get(`work-${side}`)}
					/>
				))}
			<Field name="threshold" label="Threshold" example="5%" value={place.get("threshold")} />
			<button>Compare</button>
		</form>
	);
}
