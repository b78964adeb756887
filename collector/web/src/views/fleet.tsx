// The hosts: how they sample, what that costs against their budgets, and what was lost.
import type { Fleet, Host, Overhead } from "../data/answers";
import { saved, useAnswer } from "../data/ask";
import { clock, mebibytes, number, ofCapacity, plural, printable } from "../data/format";
import type { Place } from "../data/place";
import { matches, Search } from "../parts/controls";
import { Bar, Name, Tile } from "../parts/figures";
import { Await, Card, Caveats, NoSamples } from "../parts/notices";
import { Table, type Column } from "../parts/table";

const spent = ({ overhead_percent, budget }: Host) =>
	budget?.percent ? (overhead_percent ?? 0) / budget.percent : 0;

function troubles(host: Host): string[] {
	return [
		host.silent && "silent",
		host.over_budget && "over budget",
		host.batches_lost > 0 && `lost ${plural(host.batches_lost, "batch", "batches")}`,
		!!host.batches_waiting && `${host.batches_waiting} waiting`,
		host.skewed && `clock off by ${number(host.clock_skew_seconds)} s`,
		host.paused ? "paused" : host.effective_rate! < 0.99 * host.rate! && "rate lowered",
		...(host.shed ?? []).map((feature) => `shed ${feature}`),
	].filter((trouble) => typeof trouble === "string");
}

const drops = (host: Host) =>
	Object.entries(host.drops ?? {})
		.map((entry) => entry.join(" "))
		.join(", ");
const state = (host: Host) =>
	troubles(host).length ? (
		troubles(host).map((t) => (
			<span class="badge bad" title={drops(host)}>
				{printable(t)}
			</span>
		))
	) : (
		<span class="badge good">fine</span>
	);

function hostColumns(place: Place): Column<Host>[] {
	return [
		{
			title: "Host",
			kind: "name",
			rank: (h) => h.host,
			cell: (h) => (
				<Name
					name={h.host}
					aside={h.cpu_model ?? ""}
					href={saved ? undefined : place.to("functions", { host: h.host })}
				/>
			),
		},
		{ title: "State", kind: "text", rank: (h) => troubles(h)[0], cell: state },
		{
			title: "Engine",
			kind: "text",
			minor: true,
			rank: (h) => h.engine,
			cell: (h) => printable(h.engine ?? "–"),
		},
		{
			title: "Rate",
			hint: "In effect, of what is set",
			minor: true,
			rank: (h) => h.effective_rate,
			cell: (h) => h.rate && `${number(h.effective_rate)} of ${number(h.rate)}`,
		},
		{
			title: "Overhead",
			hint: "Of the host's capacity, against its budget",
			rank: (h) => h.overhead_percent,
			cell: (h) =>
				h.overhead_percent == null ? (
					"–"
				) : (
					<Bar share={spent(h)} tone={h.over_budget ? "bad" : ""}>
						{ofCapacity(h.overhead_percent)}{" "}
						<small>{h.budget?.percent ? `of ${ofCapacity(h.budget.percent)}` : "no budget"}</small>
					</Bar>
				),
		},
		{
			title: "Memory",
			minor: true,
			rank: (h) => h.memory?.resident_bytes,
			cell: (h) => mebibytes(h.memory?.resident_bytes),
		},
		{
			title: "Agent",
			kind: "text",
			minor: true,
			rank: (h) => h.agent_version,
			cell: (h) => printable(h.agent_version ?? "–"),
		},
		{
			title: "Last seen",
			minor: true,
			rank: (h) => (h.last_seen ? Date.parse(h.last_seen) : null),
			cell: (h) => (h.last_seen ? clock(h.last_seen) : "–"),
		},
	];
}

function Hosts({ place, hosts }: { place: Place; hosts: Host[] }) {
	const rows = hosts
		.filter((h) => matches(place, h.host, h.engine, h.cpu_model, ...troubles(h)))
		.sort((a, b) => troubles(b).length - troubles(a).length);
	return (
		<Card title="Hosts" tools={<Search place={place} param="q" label="Search" />}>
			<Table place={place} param="sort" columns={hostColumns(place)} rows={rows} />
			{hosts.some((h) => h.engine === "timer") && (
				<p class="note">
					The engine timer is for hosts whose counters cannot sample. saccade doctor says what one
					can measure.
				</p>
			)}
		</Card>
	);
}

function Bill({ place, overhead }: { place: Place; overhead: Overhead }) {
	const { kinds, total_percent, steps } = overhead;
	const losses = Object.entries(overhead.losses).filter(([, count]) => count > 0);
	const byKind: Column<Overhead["kinds"][number]>[] = [
		{ title: "Kind", kind: "name", cell: (k) => <Name name={k.kind} aside={k.method} /> },
		{
			title: "Of capacity",
			cell: (k) => <Bar share={k.percent / (total_percent || 1)}>{ofCapacity(k.percent)}</Bar>,
		},
	];
	const byReason: Column<[string, number]>[] = [
		{ title: "Reason", kind: "name", cell: ([reason]) => <Name name={reason} /> },
		{ title: "Count", cell: ([, count]) => count.toLocaleString("en") },
	];
	const byTime: Column<Overhead["steps"][number]>[] = [
		{ title: "Time", kind: "text", cell: (s) => clock(s.time) },
		{ title: "Step", kind: "text", cell: (s) => printable(`${s.host}: ${s.action} ${s.subject}`) },
		{ title: "Reason", kind: "name", cell: (s) => <Name name={s.reason} /> },
	];
	return (
		<>
			<div class="pairs">
				<Card title="Overhead by kind">
					<Table place={place} param="kinds" columns={byKind} rows={kinds} />
				</Card>
				<Card title="Losses">
					{losses.length ? (
						<Table place={place} param="losses" columns={byReason} rows={losses} />
					) : (
						<p class="note">The agents report none.</p>
					)}
				</Card>
			</div>
			{steps.length > 0 && (
				<Card title="Steps to keep to a ceiling">
					<Table
						place={place}
						param="steps"
						columns={byTime}
						rows={[...steps].reverse()}
						page={8}
					/>
				</Card>
			)}
		</>
	);
}

function Totals({ fleet, hosts, overhead }: { fleet: Fleet; hosts: Host[]; overhead?: Overhead }) {
	const engines = [...new Set(fleet.hosts.map((h) => h.engine))].map(
		(e) => `${fleet.hosts.filter((h) => h.engine === e).length} ${e}`,
	);
	const sum = (counts: number[]) => counts.reduce((a, b) => a + b, 0);
	const compared = sum(fleet.cross_checks?.map((c) => c.compared) ?? []);
	const disagreed = sum(fleet.cross_checks?.map((c) => c.disagreed) ?? []);
	const budget = overhead?.budget.percent;
	return (
		<section class="card" aria-label="Totals">
			<dl class="tiles">
				<Tile title="Hosts" note={printable(engines.join(", "))}>
					{hosts.length}
				</Tile>
				<Tile title="In trouble" note="listed first">
					{hosts.filter((h) => troubles(h).length).length}
				</Tile>
				<Tile
					title="Overhead"
					note={budget ? `of a budget of ${ofCapacity(budget)}` : "of all capacity"}
				>
					{ofCapacity(overhead?.total_percent)}
				</Tile>
				<Tile
					title="Samples lost"
					note={`and ${plural(sum(hosts.map((h) => h.batches_lost)), "batch", "batches")}`}
				>
					{overhead?.lost?.toLocaleString("en") ?? "–"}
				</Tile>
				<Tile
					title="Estimators agree"
					note={compared ? "of the figures that both give" : "no figure to compare"}
				>
					{compared ? `${compared - disagreed} of ${compared}` : "–"}
				</Tile>
			</dl>
			{fleet.agent_upgrades?.map(
				(u) =>
					u.costlier && (
						<p class="caveat">
							Agent {printable(u.version)} costs {number(u.cost_ratio)} times what{" "}
							{printable(u.previous)} did, on the {plural(u.compared, "host")} that ran both.
						</p>
					),
			)}
			<Caveats answer={fleet} />
		</section>
	);
}

export function FleetView({ place }: { place: Place }) {
	const overhead = useAnswer("overhead", place.selection);
	const page = (fleet: Fleet) => {
		const hosts = [...fleet.hosts, ...fleet.other_hosts];
		if (!hosts.length) return <NoSamples place={place} answer={fleet} />;
		return (
			<>
				<Totals fleet={fleet} hosts={hosts} overhead={overhead.answer} />
				<Hosts place={place} hosts={hosts} />
				<Await on={overhead}>{(answer) => <Bill place={place} overhead={answer} />}</Await>
			</>
		);
	};
	return <Await on={useAnswer("fleet", place.selection)}>{page}</Await>;
}
