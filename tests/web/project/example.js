// Uses the example page, at a phone's width. Usage: node example.js URL
import puppeteer from "puppeteer-core";

const microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"];
const browser = await puppeteer.launch({ executablePath: "/usr/bin/chromium", args: ["--no-sandbox", ...microphone] });
try {
  const page = await browser.newPage();
  await page.setViewport({ width: 360, height: 700, deviceScaleFactor: 2 });
  await page.goto(process.argv[2]);
  const status = async (pattern) => {
    await page.waitForFunction(
      (source) => new RegExp(source).test(document.getElementById("status").textContent),
      {},
      pattern,
    );
    return page.$eval("#status", ({ textContent }) => textContent);
  };
  const choose = async (file) => (await page.$("#file")).uploadFile(file);

  await status("Ready");
  await choose("package.json");
  const refusal = await status("cannot");
  await choose("public/sample.wav");
  const found = await status("Found");
  const overflows = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
  await page.screenshot({ path: "example.png" });
  await page.click("#record");
  await status("Recording");
  await new Promise((resume) => setTimeout(resume, 700));
  await page.click("#record");
  console.log(JSON.stringify({ refusal, found, overflows, recorded: await status("Found.*recording") }));
} finally {
  await browser.close();
}
