// All that a view shows follows from the address, after the #, where no proxy needs to know of it.

export type Changes = Record<string, string | readonly string[] | null | undefined>;

const SELECTORS = ["since", "until", "service", "host", "label"];

export function withChanges(params: URLSearchParams, changes: Changes): URLSearchParams {
	const changed = new URLSearchParams(params);
	for (const [name, value] of Object.entries(changes)) {
		changed.delete(name);
		for (const each of value == null ? [] : [value].flat()) changed.append(name, each);
	}
	return changed;
}

export class Place {
	constructor(
		readonly view: string,
		private readonly params: URLSearchParams,
	) {}

	static parse(hash: string): Place {
		const [view, ...query] = hash.replace(/^#\/?/, "").split("?");
		return new Place(view || "functions", new URLSearchParams(query.join("?")));
	}

	get(name: string): string | undefined {
		return this.params.get(name) || undefined;
	}

	all(name: string): string[] {
		return this.params.getAll(name).filter(Boolean);
	}

	pick(...names: string[]): Changes {
		return Object.fromEntries(names.map((name) => [name, this.all(name)]));
	}

	get selection(): Changes {
		return this.pick(...SELECTORS);
	}

	/** The address of this view, with some changes. */
	with(changes: Changes): string {
		const query = withChanges(this.params, changes).toString();
		return `#/${this.view}${query && "?"}${query}`;
	}

	/** The address of another view of the same selection. */
	to(view: string, changes: Changes = {}): string {
		return new Place(view, new URLSearchParams()).with({ ...this.selection, ...changes });
	}

	/** The changes that select one value of a label. */
	narrowed(label: string, value: string): Changes {
		if (label === "service" || label === "host") return { [label]: value };
		return { label: [...new Set([...this.all("label"), `${label}=${value}`])] };
	}
}

export function go(address: string): void {
	location.hash = address;
}

/** For typing and sorting, which the back button should not retrace. */
export function amend(address: string): void {
	location.replace(address);
}
