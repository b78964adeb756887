// Pushed settings: how a version fares on its canaries, what came before it, and who runs what.
import { useEffect } from "preact/hooks";
import type { Config, Party, Pushed, Stage } from "../data/answers";
import { useAnswer } from "../data/ask";
import { clock, duration, mebibytes, ofCapacity, plural, printable } from "../data/format";
import type { Place } from "../data/place";
import { Chart } from "../parts/chart";
import { Name, Tile } from "../parts/figures";
import { Await, Card, Notice } from "../parts/notices";
import { Table, type Column } from "../parts/table";

const REFRESH_MS = 3000;
const SYMPTOMS = ["cut", "losing", "grown", "restarted", "silent"] as const;
const BAD = ["rolled_back", "inconclusive", "refused", "silent"];

const Badge = ({ state }: { state: string }) => (
	<span
		class={`badge ${BAD.includes(state) ? "bad" : /promoted|applied/.test(state) ? "good" : ""}`}
	>
		{state.replace("_", " ")}
	</span>
);
const stateOf = (v: Pushed) => (v.state === "promoted" && !v.current ? "replaced" : v.state);
const hostsOf = (v: Pushed) => v.selector.join(", ") || "all hosts";
const shown = (value: string | string[] | null) =>
	Array.isArray(value) ? `[${value.join(", ")}]` : (value ?? "not pushed");
const changesOf = (v: Pushed) =>
	v.changes.map((c) => `${c.setting}: ${shown(c.before)} → ${shown(c.after)}`).join("; ");

function Stages({ place, stages }: { place: Place; stages: Stage[] }) {
	const rows = stages.flatMap((stage) =>
		(["canaries", "others"] as const).flatMap((who) => {
			const party = stage[who];
			return party?.hosts ? [{ ...party, name: `Stage ${stage.stage}, ${who}` }] : [];
		}),
	);
	const columns: Column<Party & { name: string }>[] = [
		{ title: "Hosts", kind: "name", cell: (p) => <Name name={p.name} aside={`${p.hosts}`} /> },
		{ title: "Before", cell: (p) => ofCapacity(p.before_percent) },
		{ title: "Overhead", cell: (p) => ofCapacity(p.overhead_percent) },
		{ title: "Busy", minor: true, cell: (p) => ofCapacity(p.busy_percent) },
		{ title: "Memory", minor: true, cell: (p) => mebibytes(p.resident_bytes) },
		{
			title: "Symptoms",
			kind: "text",
			minor: true,
			cell: (p) =>
				SYMPTOMS.filter((s) => p[s])
					.map((s) => `${p[s]} ${s}`)
					.join(", ") || "none",
		},
	];
	return <Table place={place} param="stages" columns={columns} rows={rows} />;
}

function Canaries({ place, version }: { place: Place; version: Pushed }) {
	const { series = [], plan, stages } = version;
	const lines = [
		{ label: "Canaries", values: series.map((p) => p.canaries_percent) },
		{ label: "Other hosts", values: series.map((p) => p.others_percent) },
		{ label: "Limit", values: series.map(() => plan!.max_overhead_percent) },
	];
	return (
		<Card title="Overhead, % of capacity">
			{series.length > 1 ? (
				<Chart
					place={place}
					timeline={{ times: series.map((p) => p.time), step_ns: 0 }}
					lines={lines}
					mark={stages.length > 1 ? stages.at(-1)!.began : undefined}
					fixed
				/>
			) : (
				<p class="note">Too few batches have come for a plot.</p>
			)}
			<Stages place={place} stages={stages} />
		</Card>
	);
}

function Version({ place, version: v }: { place: Place; version: Pushed }) {
	const { plan, hosts } = v;
	return (
		<>
			<Card title={`Version ${v.version}`} tools={<Badge state={stateOf(v)} />}>
				<p>
					<code>{printable(changesOf(v))}</code>, for {printable(hostsOf(v))}
				</p>
				{v.reason && (
					<p class="cause">{printable(v.reason.replace(/^./, (c) => c.toUpperCase()))}.</p>
				)}
				<dl class="tiles">
					<Tile title="Pushed" note={printable(`token ${v.token}, from ${v.client}`)}>
						{clock(v.pushed)}
					</Tile>
					{v.expires && <Tile title="Ends">{clock(v.expires)}</Tile>}
					{plan && (
						<Tile title="Stage" note={`${duration(plan.bake_seconds)} each`}>
							{v.stage} of {plan.stages.length}
						</Tile>
					)}
					{plan && <Tile title="Limit">{ofCapacity(plan.max_overhead_percent)}</Tile>}
					{hosts && (
						<Tile title="Applied" note={`${hosts.refused} refused, ${hosts.waiting} waiting`}>
							{hosts.applied} of {hosts.selected}
						</Tile>
					)}
				</dl>
			</Card>
			{plan && <Canaries place={place} version={v} />}
		</>
	);
}

function History({ place, versions }: { place: Place; versions: Pushed[] }) {
	const columns: Column<Pushed>[] = [
		{
			title: "Version",
			kind: "text",
			cell: (v) => <a href={place.with({ version: `${v.version}` })}>Version {v.version}</a>,
		},
		{ title: "State", kind: "text", cell: (v) => <Badge state={stateOf(v)} /> },
		{ title: "Change", kind: "name", cell: (v) => <Name name={changesOf(v)} aside={hostsOf(v)} /> },
		{ title: "Token", kind: "text", minor: true, cell: (v) => printable(v.token) },
		{ title: "Pushed", minor: true, cell: (v) => clock(v.pushed) },
	];
	return (
		<Card title="History">
			<Table place={place} param="history" columns={columns} rows={versions} page={10} />
		</Card>
	);
}

function Hosts({ place, config }: { place: Place; config: Config }) {
	type Host = Config["hosts"][number];
	const notes = (h: Host) => [
		...(h.canary ? ["a canary"] : []),
		...h.refused.map((r) => `version ${r.version}: ${r.reason}`),
		...h.overridden.map((o) => `its own ${o.setting} stands`),
	];
	const columns: Column<Host>[] = [
		{
			title: "Host",
			kind: "name",
			rank: (h) => h.host,
			cell: (h) => <Name name={h.host} aside={notes(h).join("; ")} />,
		},
		{ title: "State", kind: "text", rank: (h) => h.state, cell: (h) => <Badge state={h.state} /> },
		{ title: "Version", rank: (h) => h.config_version, cell: (h) => h.config_version || "–" },
	];
	return (
		<Card title="Hosts">
			<Table place={place} param="sort" columns={columns} rows={config.hosts} />
			{config.total_hosts > config.hosts.length && (
				<p class="note">Of {plural(config.total_hosts, "host")}, those in trouble come first.</p>
			)}
		</Card>
	);
}

export function SettingsView({ place }: { place: Place }) {
	const [config, history] = [useAnswer("config", {}), useAnswer("config/history", {})];
	const version = place.get("version") ?? (config.answer?.latest || undefined)?.toString();
	const chosen = useAnswer("config/history", version ? { version } : undefined);
	const isBaking = config.answer?.current.some((v) => v.state === "baking");

	useEffect(() => {
		const timer = isBaking && setInterval(() => dispatchEvent(new Event("refresh")), REFRESH_MS);
		return () => clearInterval(timer || undefined);
	}, [isBaking]);

	const page = (answer: Config) => (
		<>
			{version ? (
				<Await on={chosen}>
					{({ versions }) => <Version place={place} version={versions[0]} />}
				</Await>
			) : (
				<Notice title="Nothing has been pushed">
					<p>
						Each host runs its own settings. Try a change on some first, with{" "}
						<code>saccade config push URL FILE --canary 10%</code>.
					</p>
				</Notice>
			)}
			{answer.latest > 0 && (
				<Await on={history}>
					{({ versions }) => <History place={place} versions={versions} />}
				</Await>
			)}
			{answer.hosts.length > 0 && <Hosts place={place} config={answer} />}
		</>
	);
	return <Await on={config}>{page}</Await>;
}
