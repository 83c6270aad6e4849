network:
  presets: [go, "rubygems:read", packagist, maven, gradle, nuget, rustup]
