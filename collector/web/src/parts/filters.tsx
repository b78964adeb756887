// The selection that all views share.
import { useState } from "preact/hooks";
import { own } from "../data/answers";
import { useAnswer } from "../data/ask";
import { local, printable, zoned } from "../data/format";
import { go, type Place } from "../data/place";
import { Field, submitted } from "./controls";

const AGES = ["5m", "15m", "1h", "6h", "1d", "7d"];

function Ages({ place }: { place: Place }) {
	return (
		<div class="ages" role="group" aria-label="Recent ranges">
			{AGES.map((age) => (
				<a
					href={place.with({ since: age, until: null })}
					aria-current={age === (place.get("since") ?? "1h") && !place.get("until")}
				>
					{age}
				</a>
			))}
		</div>
	);
}

export function Filters({ place }: { place: Place }) {
	// Listing labels reads every batch, so it waits until someone starts to filter.
	const [isUsed, setUsed] = useState(false);
	const labels = useAnswer("labels", isUsed ? { since: "15m" } : undefined).answer?.labels ?? {};
	const tests = Object.entries(labels)
		.filter(([name]) => name !== "service" && name !== "host")
		.flatMap(([name, values]) => values.slice(0, 40).map((value) => `${name}=${value}`));
	const chosen = place.all("label");
	const submit = (event: SubmitEvent) => {
		const { since, until, label, ...names } = submitted(event);
		const all = label?.trim() ? [...new Set([...chosen, label.trim()])] : chosen;
		const address = place.with({
			...names,
			since: since && zoned(since),
			until: until && zoned(until),
			label: all,
		});
		if (address === place.with({})) dispatchEvent(new Event("refresh"));
		go(address);
	};

	return (
		<form class="filters" aria-label="Selection" onSubmit={submit} onFocusIn={() => setUsed(true)}>
			<Field
				name="service"
				label="Service"
				example="all"
				value={place.get("service")}
				hints={own(labels, "service") ?? []}
			/>
			<Field
				name="host"
				label="Host"
				example="all"
				value={place.get("host")}
				hints={own(labels, "host") ?? []}
			/>
			<Field
				key={chosen.join()}
				name="label"
				label="Add a label"
				example="region=eu"
				hints={tests}
			/>
			<Field
				name="since"
				label="Since"
				example="1h"
				value={local(place.get("since"))}
				hints={AGES}
			/>
			<Field name="until" label="Until" example="now" value={local(place.get("until"))} />
			<button>Apply</button>
			<Ages place={place} />
			{chosen.length > 0 && (
				<div class="chips">
					{chosen.map((test) => (
						<a
							class="chip"
							aria-label={`Remove ${test}`}
							href={place.with({ label: chosen.filter((other) => other !== test) })}
						>
							{printable(test)} ×
						</a>
					))}
				</div>
			)}
		</form>
	);
}
