// look.js PAGE SCREENSHOT_PREFIX: opens a page in each colour scheme and prints what it finds.
const { chromium } = require('playwright-core');
const [file, prefix] = process.argv.slice(2);

function describe() {
  const pen = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
  const brightness = (colours) => {
    for (const colour of ['white', ...colours]) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
  const all = [...document.querySelectorAll('*')];
  const written = all.filter((e) => e instanceof HTMLElement && e.closest('body') && e.firstChild?.nodeType === Node.TEXT_NODE);
  const kinds = new Map(written.map((e) => [`${e.parentElement.className} ${e.tagName} ${e.className}`, e]));
  const contrasts = [...kinds.values()].map((e) => {
    const ratio = brightness([getComputedStyle(e).color]) / brightness(behind(e));
    return Math.max(ratio, 1 / ratio);
  });
  const parts = [...document.querySelectorAll('[id]')];
  return {
    text: Object.fromEntries(parts.map((e) => [e.id, e.innerText])),
    commands: [...document.querySelectorAll('#commands code')].map((e) => e.innerText),
    bars: [...document.querySelectorAll('rect')].filter((e) => e.getBoundingClientRect().height >= 1).map((e) => e.textContent),
    tags: [...new Set(all.map((e) => e.localName))],
    attributes: [...new Set(all.flatMap((e) => e.getAttributeNames()))],
    strayLinks: [...document.links].filter((a) => !parts.some((e) => a.getAttribute('href') === `#${e.id}`)).length,
    elements: all.length,
    contrast: Math.min(21, ...contrasts),
    dark: brightness(behind(document.body)) < 0.2,
  };
}

(async () => {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, timeout: 0 });
  const seen = {};
  for (const colorScheme of ['light', 'dark']) {
    // Once without the page's own Content-Security-Policy, so that the escaping alone is on trial.
    const page = await browser.newPage({ colorScheme, bypassCSP: colorScheme === 'dark', viewport: { width: 1100, height: 1000 } });
    page.setDefaultTimeout(0);
    const [requests, noise] = [[], []];
    page.on('request', (request) => requests.push(request.url()));
    page.on('console', (message) => noise.push(message.text()));
    page.on('dialog', (dialog) => noise.push(dialog.message()) && dialog.dismiss());
    await page.goto(`file://${file}`);
    const height = Math.min(3000, await page.evaluate(() => document.documentElement.scrollHeight));
    await page.screenshot({ path: `${prefix}-${colorScheme}.png`, fullPage: true, clip: { x: 0, y: 0, width: 1100, height } });
    for (const summary of await page.$$('#timeline summary')) await summary.click();
    const found = await page.evaluate(describe);
    await page.setViewportSize({ width: 400, height: 800 });
    const overflows = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
    seen[colorScheme] = { ...found, overflows, noise, requests: requests.slice(1) };
    await page.close();
  }
  await browser.close();
  console.log(JSON.stringify(seen));
})();
