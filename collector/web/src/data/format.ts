// Numbers and times as people read them.

export function number(value: number | null | undefined): string {
	if (value == null) return "–";
	const size = Math.abs(value);
	if (size >= 1e5) {
		return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
	}
	if (size >= 100) return Math.round(value).toLocaleString("en");
	if (size > 0 && size < 1e-4) return value.toExponential(1);
	return size ? value.toPrecision(size < 0.1 ? 2 : 3) : "0";
}

export function percent(share: number | null | undefined, digits = 1): string {
	return share == null ? "–" : `${(100 * share).toFixed(digits)}%`;
}

export function ofCapacity(percent: number | null | undefined): string {
	return percent == null ? "–" : `${number(percent)}%`;
}

export function signed(change: number | null | undefined): string {
	if (change == null) return "+∞";
	return `${change < 0 ? "−" : "+"}${Math.round(Math.abs(100 * change)).toLocaleString("en")}%`;
}

export function plural(count: number, one: string, many = `${one}s`): string {
	return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

export function mebibytes(bytes: number | null | undefined): string {
	return bytes == null ? "–" : `${Math.round(bytes / 2 ** 20)} MiB`;
}

export function duration(seconds: number): string {
	const units = { d: 86400, h: 3600, min: 60, s: 1, ms: 1e-3, µs: 1e-6 };
	const [name, size] = Object.entries(units).find(([, size]) => seconds >= size) ?? ["ns", 1e-9];
	return `${+(seconds / size).toPrecision(3)} ${name}`;
}

export function clock(time: string): string {
	const date = new Date(time);
	const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
	const isToday = date.toDateString() === new Date().toDateString();
	return `${isToday ? "" : day + " "}${date.toLocaleTimeString("en-GB")}`;
}

export function range({ since, until }: { since: string; until: string }): string {
	return `${clock(since)} to ${clock(until)}`;
}

/** A date without a zone means the reader's, which the collector does not know. */
export function zoned(text: string): string {
	const parts = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?$/.exec(text.trim());
	// Date would turn 30 February into March, where the collector names the mistake.
	if (!parts || !new Date(parts[1]).toJSON()?.startsWith(parts[1])) return text.trim();
	return new Date(`${parts[1]}T${parts[2] ?? "00:00"}`).toJSON() ?? text;
}

/** The reverse, where that is exact: the hour in which clocks go back comes twice. */
export function local(text?: string): string | undefined {
	const date = new Date(text?.endsWith("Z") ? text : NaN);
	const shifted = new Date(+date - date.getTimezoneOffset() * 60000).toJSON() as string | null;
	const plain = shifted?.replace("T", " ").replace(/(\.000)?Z$/, "");
	return plain && Date.parse(zoned(plain)) === +date ? plain : text;
}

/** Spells out what would be invisible, or would turn the text around it backwards. */
export function printable(name: string): string {
	return name.replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0)!.toString(16)}}`);
}
