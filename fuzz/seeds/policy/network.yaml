version: 1
network:
  os_packages: true
  git_remote: true
  presets: [npm, pypi, claude]
  narrow_to_manifests: false
  allow:
    - api.example.com
    - "*.example.org"
    - db.staging.test:5432
    - 203.0.113.0/24:*
    - "[2001:db8::1]:8443"
    - localhost:11434
    - udp://time.example.com:123
    - {host: api.example.net, methods: [GET], paths: ["/repos/acme/**"]}
  deny: [uploads.example.org]
  name_check: true
  proxy: http://proxy.corp.test:3128
