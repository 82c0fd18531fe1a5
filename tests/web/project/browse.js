// Serves this folder with Vite, opens a page in Chromium, and prints as JSON what the page's `main` gives.
// Usage: node browse.js dev|built|isolated SCRIPT ARGUMENTS_AS_JSON
import { writeFileSync } from "node:fs";
import puppeteer from "puppeteer-core";
import { build, createServer, preview } from "vite";

const [mode, script, given] = process.argv.slice(2);
writeFileSync(
  "index.html",
  `<link rel="icon" href="data:,"><script type="module">import { main } from "./${script}"; window.main = main;</script>`,
);
const isolation = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
const listening = { host: "127.0.0.1", port: 0, headers: mode === "isolated" ? isolation : {} };
const settings = {
  logLevel: "error",
  appType: "mpa",
  server: listening,
  preview: listening,
  build: { copyPublicDir: false },
};
if (mode !== "dev") await build(settings);
const server =
  mode === "dev"
    ? await (await createServer(settings)).listen()
    : await preview({ ...settings, plugins: [servePublic()] });

// The models are large, so they are not copied into the build.
function servePublic() {
  return {
    name: "public",
    async configurePreviewServer({ middlewares }) {
      const { createReadStream, statSync } = await import("node:fs");
      middlewares.use((request, response, next) => {
        const path = `public${new URL(request.url, "http://host").pathname}`;
        const file = statSync(path, { throwIfNoEntry: false });
        if (!file?.isFile()) return next();
        const type = path.endsWith("js")
          ? "text/javascript"
          : path.endsWith(".wasm")
            ? "application/wasm"
            : "application/octet-stream";
        response.writeHead(200, { ...listening.headers, "Content-Type": type, "Content-Length": file.size });
        createReadStream(path).pipe(response);
      });
    },
  };
}

const browser = await puppeteer.launch({ executablePath: "/usr/bin/chromium", args: ["--no-sandbox"] });
try {
  const page = await browser.newPage();
  const [log, fetched] = [[], []];
  page.on("console", (message) => log.push(message.text()));
  page.on("pageerror", (error) => console.error(error));
  page.on("request", (request) => fetched.push(request.url().slice(0, 200)));
  await page.goto(server.resolvedUrls.local[0]);
  await page.waitForFunction("window.main", { timeout: 90_000 });
  const result = await page.evaluate((values) => window.main(values), JSON.parse(given));
  console.log(JSON.stringify({ result, log, fetched }));
} finally {
  await browser.close();
  await server.close();
}
