network: &n
  allow: [a.test]
repos:
  /srv/shop: {inherit: false, network: {<<: *n}}
limits: {memory: 2G, cpus: 1.5, processes: 9}
workspace:
  setup: |
    make
