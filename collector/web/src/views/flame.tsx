// All stacks: width is time, and colour is a metric.
import { useMemo } from "preact/hooks";
import { own, type Flame } from "../data/answers";
import { saved, useAnswer } from "../data/ask";
import { percent, plural, printable } from "../data/format";
import type { Place } from "../data/place";
import { Graph } from "../flame/graph";
import { byMetric, byModule } from "../flame/paint";
import { Tree } from "../flame/tree";
import { Choice, Search } from "../parts/controls";
import { measured, Unmeasured } from "../parts/figures";
import { Await, Card, Caveats, NoSamples, Notice } from "../parts/notices";
import { useTheme } from "../parts/theme";

/** No metric can have this name. */
const MODULE = "[module]";

function Stacks({ place, flame }: { place: Place; flame: Flame }) {
	const theme = useTheme();
	const all = Object.keys(flame.metrics);
	const metrics = saved ? Object.keys(flame.figures) : measured(all, [flame.metrics]);
	const wanted = place.get("colour") ?? Object.keys(flame.figures)[0] ?? MODULE;
	const tree = useMemo(() => new Tree(flame), [flame]);
	const paint = useMemo(
		() => (own(flame.figures, wanted) ? byMetric(tree, wanted, theme) : byModule(tree, theme)),
		[tree, wanted, theme],
	);
	const choices = [...new Set([...metrics, MODULE, wanted])].map((name): [string, string] => [
		name,
		name === MODULE ? "module" : name,
	]);
	const focus = place.get("focus");
	const tools = (
		<>
			{focus && (
				<a class="chip" aria-label="Show all stacks" href={place.with({ focus: null })}>
					through {printable(focus)} ×
				</a>
			)}
			{place.get("zoom") && (
				<a class="button" href={place.with({ zoom: null })}>
					Zoom out
				</a>
			)}
			<Choice place={place} param="colour" label="Colour" value={wanted} choices={choices} />
			<Search place={place} param="q" label="Search" />
		</>
	);
	return (
		<Card title="Flame graph" tools={tools}>
			<Graph place={place} tree={tree} paint={paint} />
			<p class="note">
				{plural(flame.samples, "sample")}.
				{flame.cut_stacks > 0 &&
					` ${percent(flame.cut_stacks / flame.samples)} of the stacks lack their outer callers.`}
				{flame.frames_left_out > 0 &&
					` The narrowest ${plural(flame.frames_left_out, "frame")} are left out.`}
			</p>
			<Unmeasured metrics={all} rows={[flame.metrics]} />
			<Caveats answer={flame} />
		</Card>
	);
}

export function FlameView({ place }: { place: Place }) {
	const colour = place.get("colour");
	const focus = place.get("focus");
	const asked = useAnswer("flame", {
		...place.selection,
		focus,
		metric: colour === MODULE ? null : colour,
	});
	return (
		<Await on={asked}>
			{(flame) =>
				flame.samples ? (
					<Stacks place={place} flame={flame} />
				) : focus ? (
					<Notice title={`No stack passes through ${printable(focus)}`}>
						<a href={place.with({ focus: null })}>Show all stacks</a>
					</Notice>
				) : (
					<NoSamples place={place} answer={flame} />
				)
			}
		</Await>
	);
}
