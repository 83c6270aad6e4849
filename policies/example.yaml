# Most keys of a policy, each explained in docs/reference/policy.md. `ams init` writes a smaller start.
# yaml-language-server: $schema=policy.schema.json
version: 1
network:
  os_packages: true
  git_remote: read
  presets: ["npm:read", pypi, claude]
  narrow_to_manifests: false
  allow:
    - api.example.com
    - "*.example.org"
    - db.staging.test:5432
    - 203.0.113.0/24:*
    - "[2001:db8::1]:8443"
    - localhost:11434
    - udp://time.example.com:123
    - {host: api.github.com, methods: [GET], paths: ["/repos/acme/**"]}
  deny: [uploads.example.org]
  name_check: true
  proxy: http://proxy.corp.test:3128
secrets:
  GITHUB_TOKEN: {value_env: GITHUB_TOKEN, hosts: [api.github.com]}
env: {pass: [CI], set: {NODE_ENV: test}}
files: {read: [~/datasets], write: [], unix_sockets: []}
limits: {timeout: 2h, concurrent_attempts: 16, memory: 4G, processes: 2048, cpus: 2, tmp_size: 4G}
workspace:
  copy: [.env.test]
  dependencies: true
  setup: npm ci
  validate: npm test
  health: ./scripts/health
database:
  provider: postgres
  url_env: PARENT_DATABASE_URL
  mode: fork
  schema_changes: review
  keep_until_merge: false
  hyperdrive: {binding: HYPERDRIVE}
ledger: {url_env: AMS_LEDGER_URL}
server:
  production_mode: true
  workspace_root: /var/lib/ams/workspaces
  socket_group: ams
  user: ams
  tenants:
    acme:
      token_env: ACME_TOKEN
      repos: {shop: /srv/git/shop}
      concurrent_attempts: 4
      policy:
        database: {url_file: /etc/ams/acme-database-url}
repos:
  git.example.com/acme/shop:
    inherit: true
    network: {allow: [payments.example.com]}
