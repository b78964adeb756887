// Asking the collector or, in a report's file, reading the answers that came with it.
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Answers } from "./answers";
import { withChanges, type Changes } from "./place";

const TOKEN = "saccade.token";
const embedded = document.getElementById("answers")?.textContent;

export const saved = embedded
	? (JSON.parse(embedded) as Partial<Answers> & { selection: string[] })
	: undefined;

/** Goes up when all is to be asked again. */
export const Round = createContext(0);

export interface Failure {
	message: string;
	needsToken?: boolean;
}

/** Neither field while it waits. */
export interface Asked<T> {
	answer?: T;
	failure?: Failure;
}

/** It stays in this tab, and out of addresses. */
export function setToken(token: string): void {
	sessionStorage.setItem(TOKEN, token);
	dispatchEvent(new Event("refresh"));
}

async function ask<T>(url: string, signal: AbortSignal): Promise<Asked<T>> {
	const token = sessionStorage.getItem(TOKEN);
	const base = location.origin + location.pathname.replace(/\/?$/, "/");
	const headers: HeadersInit = token ? { Authorization: `Bearer ${token}` } : {};
	const response = await fetch(base + url, { signal, headers });
	if (!response.headers.get("Content-Type")?.includes("json")) {
		return { failure: { message: `The answer (HTTP ${response.status}) is not a collector's.` } };
	}
	const body = (await response.json()) as T & { error: string };
	if (response.ok) return { answer: body };
	const needsToken = response.status === 401 || (response.status === 403 && !!token);
	return { failure: { message: body.error, needsToken } };
}

/** Without params, it asks nothing yet. */
export function useAnswer<K extends keyof Answers>(name: K, params?: Changes): Asked<Answers[K]> {
	const route = name === "trend" || name === "services" ? "report" : name;
	const url = params && `v1/${route}?${withChanges(new URLSearchParams(), params)}`;
	const round = useContext(Round);
	const [last, setLast] = useState<Asked<Answers[K]> & { url?: string }>({});

	useEffect(() => {
		if (saved || !url) return undefined;
		const abort = new AbortController();
		void ask<Answers[K]>(url, abort.signal)
			.catch((why) => ({ failure: { message: `The collector cannot be reached: ${why}` } }))
			.then((asked) => abort.signal.aborted || setLast({ ...asked, url }));
		return () => abort.abort();
	}, [url, round]);

	if (saved) return { answer: (saved as Partial<Answers>)[name] };
	return last.url === url ? last : {};
}
