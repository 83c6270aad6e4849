// A service that spawns `claude` as a plain child. The same file, run as that child, reports too.
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");

const reach = (url) => fetch(url).then(() => true, () => false);

const look = async () => ({
  uid: process.getuid(),
  capabilities: fs.readFileSync("/proc/self/status", "utf8").match(/CapBnd:\t0*(.+)/)[1],
  allowed: await reach("https://api.test/"),
  unlisted: await reach("https://other.test/?" + process.argv[2]),
  byAddress: await reach("http://198.51.100.99/?" + process.argv[2]),
});

(async () => {
  if (process.argv[2] === "child") {
    fs.writeFileSync("edited", "by the child");
    return console.log(JSON.stringify(await look()));
  }
  const { HOME, PATH, NODE_EXTRA_CA_CERTS } = process.env;
  const options = { env: { HOME, PATH, NODE_EXTRA_CA_CERTS }, stdio: ["ignore", "pipe", "inherit"] };
  const child = JSON.parse(execFileSync("claude", ["child"], options));
  console.log(JSON.stringify({ child, parent: await look() }));
})();
