// What changed between two ranges or sets of labels.
import { useMemo } from "preact/hooks";
import type { Change, Diff, Flame, Side } from "../data/answers";
import { useAnswer } from "../data/ask";
import { explainChange, whyUnexplained } from "../data/causes";
import { duration, number, percent, plural, printable, range, signed } from "../data/format";
import type { Place } from "../data/place";
import { Graph } from "../flame/graph";
import { byChange } from "../flame/paint";
import { Tree } from "../flame/tree";
import { Choice, matches, Search, Toggle } from "../parts/controls";
import { measured, Name, Tile, Value } from "../parts/figures";
import { Await, Card, Caveats, NoSamples, Notice } from "../parts/notices";
import { Table, type Column } from "../parts/table";
import { useTheme } from "../parts/theme";
import { likelyTime, needsTime, questionOf, SidesForm } from "./sides";

const MOST_ROWS = "2000";
const MOST_EXPLAINED = 3;
const SIDES = ["before", "after"] as const;
const BASES = {
	time: "per unit of time",
	share: "per share of the selection",
	request: "per request",
};

interface Props {
	place: Place;
	diff: Diff;
}

function cost(diff: Diff, row: Change, side: (typeof SIDES)[number]): string {
	const share = row[`share_${side}`];
	if (diff.per === "time") return number(row[`cores_${side}`]);
	return diff.per === "share"
		? percent(share)
		: share
			? duration((share * diff[side].cpu_seconds) / diff[side].work!)
			: "0";
}

/** Its page covers both sides, so that its charts show the change. */
function pageOf({ place, diff }: Props, row: Change): string {
	const ends = SIDES.flatMap((side) => [diff[side].since, diff[side].until]).sort(
		(a, b) => Date.parse(a) - Date.parse(b),
	);
	return place.to("function", {
		name: row.function,
		module: row.module,
		since: ends[0],
		until: ends[3],
		...place.pick("inclusive"),
	});
}

function Verdict(props: Props) {
	const { diff } = props;
	const worse = diff.rows.filter((row) => row.regression);
	const worst = worse.slice(0, MOST_EXPLAINED);
	const unexplained = new Set(worst.filter((row) => !explainChange(row)).map(whyUnexplained));
	const title = {
		regression: worse.length
			? `${plural(worse.length, "function costs", "functions cost")} more`
			: "The whole costs more",
		no_regression: `No regression beyond ${Number((100 * diff.threshold).toPrecision(3))}%`,
		too_little_data: "Too little data to say",
	}[diff.result];
	const about = (side: Side) =>
		printable([...side.labels, range(side), plural(side.samples, "sample")].join(", "));
	const { value, low, high } = diff.change;

	return (
		<section class={`card verdict ${diff.result}`} aria-label="Verdict">
			<header>
				<h1>{title}</h1>
				<span class="note">
					Compared {BASES[diff.per]}
					{diff.per_host && " and host"}
				</span>
			</header>
			{diff.reason && <p>{printable(diff.reason)}.</p>}
			{worst.map((row) => (
				<p class="cause">
					<Name href={pageOf(props, row)} name={row.function} />{" "}
					{row.change.value != null && <span class="badge bad">{signed(row.change.value)}</span>}{" "}
					{explainChange(row) ??
						`It took ${percent(row.share_before)} of the time, and now takes ${percent(row.share_after)}.`}
				</p>
			))}
			{unexplained.size > 0 && <p class="note">{[...unexplained].join(" ")}</p>}
			<dl class="tiles">
				{SIDES.map((side) => (
					<Tile title={`Cores ${side}`} note={about(diff[side])}>
						{number(diff[side].cores)}
					</Tile>
				))}
				{value != null && (
					<Tile title="The whole" note={`${signed(low)} to ${signed(high)}`}>
						{signed(value)}
					</Tile>
				)}
			</dl>
			{diff.notes.map((note) => (
				<p class="caveat">{note}</p>
			))}
			<Caveats answer={diff} />
		</section>
	);
}

const tone = (row: Change) =>
	row.regression ? "bad" : row.verdict === "less_cpu" || row.verdict === "gone" ? "good" : "";
const change = ({ change: { value, low, high, reason } }: Change) =>
	value == null ? (
		<span class="unknown" title={reason}>
			–
		</span>
	) : (
		<span class="figure">
			<b>{signed(value)}</b>
			<small>
				{signed(low)} to {signed(high)}
			</small>
		</span>
	);

function Changes(props: Props) {
	const { place, diff } = props;
	const rows = diff.rows.filter((row) => matches(place, row.function, row.module));
	const unit = { time: "Cores", share: "Share", request: "Cost" }[diff.per];
	const columns: Column<Change>[] = [
		{
			title: "Function",
			kind: "name",
			rank: (row) => row.function,
			cell: (row) => <Name href={pageOf(props, row)} name={row.function} aside={row.module} />,
		},
		{
			title: "Verdict",
			kind: "text",
			rank: (row) => row.verdict,
			cell: (row) => (
				<span class={`badge ${tone(row)}`}>
					{row.verdict.replace("_", " ").replace("cpu", "CPU")}
				</span>
			),
		},
		...SIDES.map((side): Column<Change> => ({
			title: `${unit} ${side}`,
			minor: true,
			rank: (row) => row[`share_${side}`],
			cell: (row) => cost(diff, row, side),
		})),
		{
			title: "Change",
			hint: "With its interval, corrected for testing many functions",
			rank: (row) => row.change.value,
			cell: change,
		},
		...measured(
			diff.metrics,
			diff.rows.map((row) => row.metrics_after),
		).map((metric): Column<Change> => ({
			title: metric,
			minor: true,
			rank: (row) => row.metrics_after[metric]?.value,
			cell: (row) => (
				<>
					<Value brief figure={row.metrics_before[metric]} /> →{" "}
					<Value brief figure={row.metrics_after[metric]} />
				</>
			),
		})),
	];
	const tools = (
		<>
			<Toggle place={place} param="inclusive" label="With callees" />
			<Search place={place} param="q" label="Search" />
		</>
	);
	return (
		<Card title="Changes" tools={tools}>
			{rows.length ? (
				<Table place={place} param="sort" columns={columns} rows={rows} page={8} />
			) : (
				<Notice title="No row has that in its name" />
			)}
			{diff.total_rows > diff.rows.length && (
				<p class="note">
					These are the first {diff.rows.length} of {plural(diff.total_rows, "row")}.
				</p>
			)}
		</Card>
	);
}

/** What a side's CPU time is divided by, as the table does it. */
function divisor(diff: Diff, side: Side): number {
	if (diff.per === "request") return side.work!;
	if (diff.per === "share" || !side.cores) return side.cpu_seconds;
	return (side.cpu_seconds / side.cores) * (diff.per_host ? side.hosts! : 1);
}

function ChangeGraph({ place, diff, flames }: Props & { flames: Flame[] }) {
	const theme = useTheme();
	const shown = place.get("width") === "before" ? 0 : 1;
	const trees = useMemo(() => flames.map((flame) => new Tree(flame)), flames);
	const paint = useMemo(() => {
		const widths = trees.map((tree, side) =>
			side === shown ? tree.width : trees[shown].widthsIn(tree),
		);
		const scales = SIDES.map((side, i) => ({
			cost: 1 / divisor(diff, diff[side]),
			samples: flames[i].samples / trees[i].width[0],
		}));
		return byChange(widths, scales, diff.threshold, theme);
	}, [trees, shown, diff, theme]);
	return <Graph place={place} tree={trees[shown]} paint={paint} />;
}

function Stacks({ place, diff }: Props) {
	const about = ({ since, until, labels }: Side) => ({
		...place.selection,
		since,
		until,
		label: [...place.all("label"), ...labels],
		metric: "",
	});
	const [before, after] = [
		useAnswer("flame", about(diff.before)),
		useAnswer("flame", about(diff.after)),
	];
	const tools = (
		<>
			{place.get("zoom") && (
				<a class="button" href={place.with({ zoom: null })}>
					Zoom out
				</a>
			)}
			<Choice
				place={place}
				param="width"
				label="Width"
				value={place.get("width") ?? "after"}
				choices={SIDES.map((side) => [side, side])}
			/>
		</>
	);
	const graph = (flames: Flame[]) =>
		flames.every((flame) => flame.samples) ? (
			<ChangeGraph place={place} diff={diff} flames={flames} />
		) : (
			<Notice title="Retention has removed the stacks of one side" />
		);
	return (
		<Card title="Differential flame graph" tools={tools}>
			<Await on={before}>{(was) => <Await on={after}>{(is) => graph([was, is])}</Await>}</Await>
		</Card>
	);
}

export function CompareView({ place }: { place: Place }) {
	const timeline = useAnswer("timeline", needsTime(place) ? place.selection : undefined);
	const at = timeline.answer?.span ? likelyTime(timeline.answer) : undefined;
	const question = questionOf(place, at);
	const asked = useAnswer("diff", question && { ...question, limit: MOST_ROWS });
	const result = (diff: Diff) => (
		<>
			<Verdict place={place} diff={diff} />
			{diff.before.samples > 0 && diff.after.samples > 0 && (
				<>
					<Changes place={place} diff={diff} />
					<Stacks place={place} diff={diff} />
				</>
			)}
		</>
	);
	return (
		<>
			<SidesForm place={place} at={at} />
			{question ? (
				<Await on={asked}>{result}</Await>
			) : needsTime(place) ? (
				<Await on={timeline}>{(answer) => <NoSamples place={place} answer={answer} />}</Await>
			) : (
				<Notice title="Fill in both sides to compare them" />
			)}
		</>
	);
}
