description: Rust toolchains
aliases: [rust]
manifests: [rust-toolchain, rust-toolchain.toml, Cargo.toml]
registry:
  client: rustup
  risk: download
  note: the mirror of your RUSTUP_DIST_SERVER
  read: [{methods: [GET, HEAD]}]
hosts:
  - {host: static.rust-lang.org, risk: download, note: toolchains}
  - {host: sh.rustup.rs, risk: download, note: the installer}
