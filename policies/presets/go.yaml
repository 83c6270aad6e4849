description: Go modules
aliases: [golang]
manifests: [go.mod]
registry:
  client: go
  risk: signal
  note: the proxies of your GOPROXY
  read: [{methods: [GET, HEAD]}]
hosts:
  - {host: proxy.golang.org, risk: signal, note: "modules; it fetches any module path from its origin"}
  - {host: sum.golang.org, risk: signal, note: "checksums; likewise"}
  # The whole host would open every bucket to uploads, so even the full preset only reads one.
  - host: GET,HEAD storage.googleapis.com /proxy-golang-org-prod/**
    risk: download
    note: large modules
