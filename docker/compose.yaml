# After `scripts/build-image --server`:
#   REPROVE_BRIDGE_TOKEN=… TARGETS=/path/to/targets docker compose -f docker/compose.yaml up
services:
  reprove:
    image: reprove:0.1.0
    pull_policy: never
    command: serve
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges"]
    tmpfs:
      - /tmp:exec,size=4g
      - /home/reprove:size=256m
    volumes:
      - ${TARGETS:?set TARGETS to the folder that clients may read}:/work:ro
    ports:
      - 127.0.0.1:8080:8080
    environment:
      REPROVE_BRIDGE_TOKEN: ${REPROVE_BRIDGE_TOKEN:?set it to at least 32 random characters}
      REPROVE_BRIDGE_ALLOWED_HOSTS: ${REPROVE_BRIDGE_ALLOWED_HOSTS:-}
    pids_limit: 2048
    mem_limit: 8g
    restart: unless-stopped
