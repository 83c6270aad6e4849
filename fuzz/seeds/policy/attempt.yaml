secrets:
  API_TOKEN: {value_env: API_TOKEN, hosts: [api.example.net]}
env: {pass: [CI], set: {NODE_ENV: test}}
files: {read: [~/datasets], write: [], unix_sockets: []}
limits: {timeout: 2h, concurrent_attempts: 16}
workspace:
  copy: [.env.test, node_modules]
  setup: npm ci
  validate: npm test
  health: ./scripts/health
