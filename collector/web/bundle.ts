// Bundles the dashboard into one page, and writes that as the C file that its argument names.
import { buildSync } from "esbuild";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";

function bundle(entry: string): string {
	const options = { bundle: true, minify: true, target: "es2022", write: false } as const;
	const text = buildSync({ ...options, entryPoints: [entry] }).outputFiles[0].text;
	if (/<\/(script|style)|<!--/i.test(text)) throw new Error(`${entry} cannot be inlined`);
	return text;
}

const hash = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
const constant = (name: string, text: string) =>
	`const char ${name}[] = {${Buffer.from(text + "\0").join()}};\n`;
const ascii = (text: string) => {
	if (/[^\t\n -~]/.test(text)) throw new Error("the page must be ASCII, to fit any char");
	return text;
};

const script = bundle("src/main.tsx");
const style = bundle("src/style.css");
const licences = ["preact", "uplot"]
	.map((name) => `${name}: ${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`)
	.join("\n");
const page = readFileSync("src/page.html", "utf8")
	.replace("<!--style-->", () => `<style>${style}</style>`)
	.replace("<!--script-->", () => `<script>${script}</script>\n<!--\n${licences}\n-->`);
const policy =
	`default-src 'none'; script-src ${hash(script)}; style-src ${hash(style)}; img-src data:; ` +
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

writeFileSync(
	process.argv[2],
	'#include "collector/web/page.h"\n' +
		constant("web_page", ascii(page)) +
		constant("web_file_policy", policy) +
		constant("web_site_policy", `${policy}; connect-src 'self'; frame-ancestors 'none'`),
);
