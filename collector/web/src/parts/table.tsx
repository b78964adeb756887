// A table whose order is part of the address.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { plural } from "../data/format";
import { amend, type Place } from "../data/place";

const PAGE = 50;

export interface Column<T> {
	title: string;
	hint?: string;
	/** Numbers go to the right, and a name takes what room is left. */
	kind?: "name" | "text" | "number";
	/** Left out on a narrow screen. */
	minor?: boolean;
	rank?: (row: T) => number | string | null | undefined;
	cell: (row: T) => ComponentChildren;
}

interface Props<T> {
	place: Place;
	/** The parameter that holds its order: a column's title, after a minus if reversed. */
	param: string;
	columns: Column<T>[];
	rows: T[];
	page?: number;
}

/** The highest number or the first text; unknowns come last either way. */
function sorted<T>(rows: T[], rank: NonNullable<Column<T>["rank"]>, sign: number): T[] {
	return [...rows].sort((one, other) => {
		const [a, b] = [rank(one), rank(other)];
		if (a == null || b == null) return +(a == null) - +(b == null);
		return sign * (typeof a === "string" ? a.localeCompare(`${b}`) : +b - a || 0);
	});
}

const classOf = <T,>({ kind, minor }: Column<T>) => `${kind ?? "number"}${minor ? " minor" : ""}`;

export function Table<T>({ place, param, columns, rows, page = PAGE }: Props<T>) {
	const [shown, setShown] = useState(page);
	const order = place.get(param);
	const by = columns.find(({ title }) => order === title || order === `-${title}`);
	const isReversed = order !== by?.title;
	const ordered = by?.rank ? sorted(rows, by.rank, isReversed ? -1 : 1) : rows;
	const direction =
		isReversed === ((by?.kind ?? "number") === "number") ? "ascending" : "descending";
	const sort = (title: string) =>
		amend(place.with({ [param]: order === title ? `-${title}` : title }));

	return (
		<>
			<div class="scroll">
				<table>
					<thead>
						<tr>
							{columns.map((c) => (
								<th class={classOf(c)} title={c.hint} aria-sort={c === by ? direction : undefined}>
									{c.rank ? <button onClick={() => sort(c.title)}>{c.title}</button> : c.title}
								</th>
							))}
						</tr>
					</thead>
					<tbody>
						{ordered.slice(0, shown).map((row) => (
							<tr>
								{columns.map((c) => (
									<td class={classOf(c)}>{c.cell(row)}</td>
								))}
							</tr>
						))}
					</tbody>
				</table>
			</div>
			{rows.length > shown && (
				<button class="more" onClick={() => setShown(shown * 4)}>
					Show more of {plural(rows.length, "row")}
				</button>
			)}
		</>
	);
}
