# reprove as a server, with the container as its boundary. `scripts/build-image --server` builds it.
#
# Nothing is downloaded but the base, which has gcc, g++, make, Python and Node, and is pinned by its SHA-256.
ARG BASE=node:22-bookworm@sha256:8a34c4ab3ea2c5cd194f07e317b2a8f09461d3c8b05c4e34c8ccd56d56024c4d
FROM ${BASE}

# A tmpfs takes its mode from the folder that it covers.
RUN echo 'reprove:x:10001:10001::/home/reprove:/bin/sh' >> /etc/passwd \
    && echo 'reprove:x:10001:' >> /etc/group \
    && mkdir -m 1777 /home/reprove \
    && mkdir -p /work
COPY --chown=0:0 reprove entrypoint /usr/local/bin/

USER 10001:10001
ENV HOME=/home/reprove REPROVE_SANDBOX=container
WORKDIR /work
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/entrypoint"]
CMD ["serve"]
