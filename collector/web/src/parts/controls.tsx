// Inputs that are bound to the address.
import { useEffect, useState } from "preact/hooks";
import { printable } from "../data/format";
import { amend, go, type Changes, type Place } from "../data/place";

interface Bound {
	place: Place;
	param: string;
	label: string;
}

export function Search({ place, param, label }: Bound) {
	const given = place.get(param) ?? "";
	// The address follows a moment later, and typing must not wait for it.
	const [text, setText] = useState(given);
	useEffect(() => {
		if (document.activeElement?.getAttribute("type") !== "search") setText(given);
	}, [given]);
	const type = (typed: string) => {
		setText(typed);
		amend(place.with({ [param]: typed || null }));
	};
	return (
		<input
			type="search"
			aria-label={label}
			placeholder={`${label}  /`}
			value={text}
			onInput={(e) => type(e.currentTarget.value)}
		/>
	);
}

export function Toggle({ place, param, label }: Bound) {
	return (
		<label class="toggle">
			<input
				type="checkbox"
				checked={!!place.get(param)}
				onChange={(e) => go(place.with({ [param]: e.currentTarget.checked ? "true" : null }))}
			/>
			{label}
		</label>
	);
}

/** choices are values with their titles. */
export function Choice(
	props: Bound & { value: string; choices: [string, string][]; also?: Changes },
) {
	const { place, param, value, choices } = props;
	return (
		<label class="choice">
			{props.label}
			<select
				value={value}
				onChange={(e) => go(place.with({ ...props.also, [param]: e.currentTarget.value }))}
			>
				{choices.map(([each, title]) => (
					<option value={each}>{printable(title)}</option>
				))}
			</select>
		</label>
	);
}

interface FieldProps {
	name: string;
	label: string;
	value?: string;
	example?: string;
	hints?: string[];
}

/** It belongs to a form, and starts afresh when its value does. */
export function Field({ name, label, value = "", example, hints }: FieldProps) {
	return (
		<label class="field" key={value}>
			{label}
			<input
				name={name}
				defaultValue={value}
				placeholder={example}
				list={hints && `hints-${name}`}
				autocomplete="off"
				spellcheck={false}
			/>
			{hints && (
				<datalist id={`hints-${name}`}>
					{hints.slice(0, 500).map((hint) => (
						<option value={hint} />
					))}
				</datalist>
			)}
		</label>
	);
}

/** A form's fields; the empty ones are null. */
export function submitted(event: SubmitEvent): Record<string, string | null> {
	event.preventDefault();
	const fields = new FormData(event.currentTarget as HTMLFormElement);
	return Object.fromEntries([...fields].map(([name, value]) => [name, (value as string) || null]));
}

export const matches = (place: Place, ...texts: unknown[]) =>
	texts
		.join(" ")
		.toLowerCase()
		.includes((place.get("q") ?? "").toLowerCase());
