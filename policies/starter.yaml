# The policy for ams. What it does not allow is refused. Every key is optional.
# `ams policy validate` checks this file, and `ams policy show` prints what is in force.
version: 1

network:
  # `ams presets` lists them with their upload risk. NAME:read leaves out publishing and pushing.
  presets: []

  # The package mirrors of this machine's distribution.
  os_packages: true
  # The repository's origin is open by default. `read` allows fetching only, `false` closes it.
  # git_remote: read

  allow:
    # - api.example.com          # TCP 443 and 80
    # - "*.example.org"          # any name beneath it; the quotes are needed
    # - db.example.com:5432
    # - localhost:11434          # a service of this machine
    # - {host: api.example.net, methods: [GET], paths: ["/v1/**"]}
  deny:
    # - uploads.example.org

# The attempt sees a placeholder. The real value goes only to the hosts named.
# secrets:
#   API_TOKEN: {value_env: API_TOKEN, hosts: [api.example.com]}

# env: {pass: [CI], set: {NODE_ENV: test}}
# files: {read: [~/datasets], write: []}
# limits: {timeout: 2h}

# workspace:
#   copy: [.env.test]            # ignored files to bring along
#   setup: npm ci
#   validate: npm test           # must pass before a merge

# Each attempt gets its own fork of this database.
# database: {provider: local, url_env: PARENT_DATABASE_URL}

# For one repository, by remote or absolute path. Lists add to the above.
# repos:
#   git.example.com/acme/shop:
#     network: {allow: [payments.example.com]}
