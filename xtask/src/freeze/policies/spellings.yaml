# Untidy ways to write a policy, which mean the same as the tidy one.
Network:
  Allow:
    - API.Example.com.
    - bücher.example.com
    - https://pasted.example.com/v1/users
    - git@git.example.com:acme/shop.git
    - GET,HEAD text.example.com /v1/**
    -
  deny: closed.example.com
env:
  pass: CI
limits: {timeout: 1h 30m, memory: 1073741824, cpus: 2}
workspace: {validate: true}
