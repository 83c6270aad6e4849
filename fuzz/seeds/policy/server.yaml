ledger: {url_env: AMS_LEDGER_URL}
server:
  production_mode: true
  workspace_root: /var/lib/ams/workspaces
  socket_group: ams
  user: ams
  tenants:
    acme: {token_env: ACME_TOKEN, repos: {shop: /srv/git/shop}, concurrent_attempts: 4}
repos:
  git.example.com/acme/shop:
    inherit: true
    network: {allow: [pay.example.com]}
