# The host agent, and beside it a service whose `claude` and `codex` children are confined.
services:
  agent:
    image: ams
    # It attaches programs to its callers' cgroups, and knows callers by their process ids.
    privileged: true
    pid: host
    cgroup: host
    network_mode: none
    restart: unless-stopped
    configs:
      - {source: policy, target: /etc/ams/policy.yaml}
    volumes:
      - socket:/run/ams

  worker:
    build:
      dockerfile_inline: |
        FROM node:22
        RUN npm install --global @anthropic-ai/claude-code @openai/codex
        COPY --from=ams /usr/bin/ams /usr/bin/ams
        RUN ams shim install /opt/ams/bin claude codex
        ENV PATH=/opt/ams/bin:$$PATH
        WORKDIR /home/node/work
        RUN chown node: .
    command: [claude, --version] # your service goes here
    user: "1000:1000"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on: [agent]
    restart: on-failure
    configs:
      - {source: policy, target: /etc/ams/policy.yaml}
    volumes:
      - socket:/run/ams:ro

configs:
  policy:
    content: |
      network:
        presets: [npm]
      server:
        socket_group: 1000

volumes:
  socket:
