// What stands in for an answer, or beside one.
import type { ComponentChildren } from "preact";
import type { Answer } from "../data/answers";
import { saved, setToken, useAnswer, type Asked, type Failure } from "../data/ask";
import { clock, plural, printable, range } from "../data/format";
import type { Place } from "../data/place";

export function Card(props: {
	title: string;
	tools?: ComponentChildren;
	children: ComponentChildren;
}) {
	return (
		<section class="card" aria-label={props.title}>
			<header>
				<h2>{props.title}</h2>
				{props.tools && <div class="tools">{props.tools}</div>}
			</header>
			{props.children}
		</section>
	);
}

export function Notice(props: { title: string; tone?: "bad"; children?: ComponentChildren }) {
	return (
		<div class={`notice ${props.tone ?? ""}`} role={props.tone ? "alert" : "status"}>
			<strong>{props.title}</strong>
			{props.children}
		</div>
	);
}

function Failed({ failure }: { failure: Failure }) {
	if (!failure.needsToken) {
		return (
			<Notice title="That did not work" tone="bad">
				<p>{printable(failure.message)}</p>
			</Notice>
		);
	}
	const submit = (event: SubmitEvent) => {
		event.preventDefault();
		setToken((new FormData(event.currentTarget as HTMLFormElement).get("token") as string).trim());
	};
	return (
		<Notice title="This collector needs a read token">
			<p>{failure.message.replace(/; name it with.*/, "")}. It is kept in this tab only.</p>
			<form onSubmit={submit}>
				<input name="token" type="password" aria-label="Token" pattern=" *[!-~]* *" autofocus />
				<button class="primary">Use it</button>
			</form>
		</Notice>
	);
}

export function Await<T>(props: { on: Asked<T>; children: (answer: T) => ComponentChildren }) {
	const { answer, failure } = props.on;
	if (failure) return <Failed failure={failure} />;
	if (!answer)
		return (
			<div class="waiting" role="status" aria-busy="true">
				Loading…
			</div>
		);
	return <>{props.children(answer)}</>;
}

/** The first selector that nothing in the range has. */
function findMistake(place: Place, labels: Record<string, string[]>): string | undefined {
	const tests = ["service", "host"].flatMap((name) => place.all(name).map((v) => `${name}=${v}`));
	for (const test of [...tests, ...place.all("label")]) {
		const [, name, sign, value] = /^\s*([^=!]*?)\s*(=~?)(.+)$/s.exec(test) ?? [];
		if (!name) continue;
		const known = Object.hasOwn(labels, name);
		if (known && (sign === "=~" || labels[name].includes(value))) continue;
		const choices = known ? labels[name] : Object.keys(labels);
		const listed = choices.slice(0, 12).join(", ") + (choices.length > 12 ? " and more" : "");
		return `Nothing has the label ${known ? test : name}. There is ${listed}.`;
	}
	return undefined;
}

export function NoSamples({ place, answer }: { place: Place; answer: Answer }) {
	const labels = useAnswer("labels", place.pick("since", "until")).answer?.labels;
	const isIdle = labels && !Object.keys(labels).length;
	return (
		<Notice title={`No samples from ${range(answer)}`}>
			{isIdle && (
				<p>
					No busy host reported in this time. Choose a longer range, see{" "}
					<a href={place.to("fleet")}>the fleet</a>, or start an agent with{" "}
					<code>sudo saccade-agent --collector URL</code>.
				</p>
			)}
			{labels && !isIdle && (
				<p>
					{printable(findMistake(place, labels) ?? "Nothing matches all the filters together.")}{" "}
					<a href={place.with({ service: null, host: null, label: null })}>Clear the filters</a>
				</p>
			)}
			{saved && <p>Nothing matched the report's flags; saccade labels lists what there is.</p>}
			<Caveats answer={answer} />
		</Notice>
	);
}

export function Caveats({ answer }: { answer: Answer }) {
	return (
		<>
			{answer.partial_reason && (
				<p class="caveat">This may lack some data: {answer.partial_reason}.</p>
			)}
			{answer.partial && (answer.detail_since ?? !answer.partial_reason) && (
				<p class="caveat">
					{answer.detail_since
						? `Retention has removed the batches from before ${clock(answer.detail_since)}. Of that time, only hourly sums are left, without stacks.`
						: "Part of the recording is damaged, and left out."}
				</p>
			)}
			{!!answer.lost && (
				<p class="caveat">
					These hosts lost {plural(answer.lost, "sample")}, so figures may read low.
				</p>
			)}
		</>
	);
}
