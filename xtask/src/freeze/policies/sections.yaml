network: {allow: [top.example.com], deny: [closed.example.com]}
limits: {timeout: 1h, memory: 512M}
database: {provider: postgres, url_file: ~/parent-url, direct_url_file: ~/direct-url}
ledger: {url_env: LEDGER_URL}
repos:
  git.test/acme/shop:
    inherit: true
    network: {allow: [remote.example.com]}
    env: {set: {FROM: remote}}
    limits: {timeout: 2h}
  /srv/work:
    network: {allow: [path.example.com]}
    env: {set: {FROM: path}}
    workspace: {validate: make check}
  git.test/acme/other:
    network: {allow: [unused.example.com]}
server:
  tenants:
    acme:
      token_env: ACME_TOKEN
      repos: {shop: /srv/work}
      concurrent_attempts: 4
      policy:
        network: {allow: [acme.example.com]}
        secrets: {ACME_KEY: {hosts: [acme.example.com]}}
        files: {read: [/opt/acme]}
        database: {project_id: acme-123456}
    beta:
      token_file: /etc/ams/beta-token
      policy:
        inherit: false
        network: {allow: [beta.example.com]}
        database: {provider: none}
