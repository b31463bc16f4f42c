# The image that sandboxes run in when REPROVE_SANDBOX is docker. scripts/build-image builds it.
ARG BASE=debian:12-slim
FROM ${BASE}

ARG PACKAGES
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update && apt-get install --yes --no-install-recommends $PACKAGES && rm -rf /var/lib/apt/lists/*; \
    fi

# A tmpfs takes its mode from the folder that it covers.
RUN mkdir -m 1777 /work
COPY --chown=0:0 reprove /reprove/reprove
