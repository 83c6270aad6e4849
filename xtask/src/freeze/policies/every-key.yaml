# With neon.yaml and sections.yaml, every key of a policy.
version: 1
network:
  os_packages: false
  git_remote: read
  presets: ["github:read"]
  narrow_to_manifests: false
  allow:
    - api.example.com
    - "*.example.org"
    - db.staging.test:5432
    - cache.test:*
    - 198.51.100.7
    - 203.0.113.0/24:*
    - "[2001:db8::1]:8443"
    - "[2001:db8::/32]:22"
    - localhost:11434
    - udp://time.example.com:123
    - {host: files.example.com, methods: [GET, HEAD], paths: ["/v1/**", "/health"]}
  deny:
    - uploads.example.org
    - tcp://203.0.113.9:25
    - {host: api.example.com, methods: [DELETE]}
  name_check: false
  proxy: http://proxy.corp.test:3128
secrets:
  API_TOKEN: {hosts: [api.example.com]}
  FILES_TOKEN: {value_env: OTHER_NAME, hosts: [files.example.com, api.example.com]}
  STORED_TOKEN: {value_file: ~/token, hosts: [api.example.com]}
env:
  pass: [CI, TZ]
  set: {NODE_ENV: test, WORKERS: 4, VERBOSE: true}
files:
  read: [~/datasets, shared]
  write: [/var/cache/shop]
  unix_sockets: [/run/shop.sock]
  any_unix_socket: true
limits: {timeout: 90m, concurrent_attempts: 16, memory: 4G, processes: 2048, cpus: 1.5}
workspace:
  copy: [.env.test, node_modules]
  setup: make setup
  validate: make test
  health: ./scripts/health
database:
  provider: postgres
  url_env: PARENT_URL
  direct_url_env: DIRECT_PARENT_URL
  mode: fork
  schema_changes: deny
  keep_until_merge: true
  ready_timeout: 2m
  snapshot_max_age: 6h
  aliases: [replica.example.com, "pooler.example.com:6543"]
  hyperdrive: {binding: HYPERDRIVE, account_id: 0123456789abcdef0123456789abcdef, api_token_file: ~/cloudflare}
ledger: {url_file: ~/ledger-url}
server:
  production_mode: false
  workspace_root: /var/lib/ams/workspaces
  socket_group: ams
  user: ams
  tls_cert: /etc/ams/tls.crt
  tls_key: /etc/ams/tls.key
