# The program, as a coordinator. From the repository's root:
#   docker build --file deploy/docker/Dockerfile --tag trtfarm .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package trtfarm

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl nats-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/trtfarm trtfarm
COPY --from=build /source/target/release/trtfarm /usr/local/bin/trtfarm
USER 10001
ENV TRTFARM_HOME=/var/lib/trtfarm TRTFARM_LISTEN=0.0.0.0:7878
EXPOSE 7878
ENTRYPOINT ["trtfarm"]
# It starts only with --tls-cert and --tls-key, or --allow-plain-http.
CMD ["serve"]
