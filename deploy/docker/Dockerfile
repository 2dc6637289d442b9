# The program, as a coordinator. From the repository's root:
#   docker build --file deploy/docker/Dockerfile --tag trtfarm .
FROM rust:1.95-bookworm AS build
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /source
COPY tests/setup/tools.sh tests/setup/cross.sh tests/setup/
RUN source tests/setup/tools.sh; source tests/setup/cross.sh; \
    system_packages python3-venv; \
    venv /opt/zig "${ZIG[@]}"
COPY . .
# Agents and devices copy the program into images of their own, whose glibc may be as old as 2.27.
RUN source tests/setup/tools.sh; source tests/setup/cross.sh; \
    triple=$(uname -m)-unknown-linux-gnu; \
    PATH=/opt/zig/bin:$PATH cargo zigbuild --release --locked --package trtfarm --target "$triple.$GLIBC"; \
    cp "target/$triple/release/trtfarm" target/trtfarm; \
    check_glibc target/trtfarm

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl nats-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/trtfarm trtfarm
COPY --from=build /source/target/trtfarm /usr/local/bin/trtfarm
USER 10001
ENV TRTFARM_HOME=/var/lib/trtfarm TRTFARM_LISTEN=0.0.0.0:7878
EXPOSE 7878
ENTRYPOINT ["trtfarm"]
# It starts only with --tls-cert and --tls-key, or --allow-plain-http.
CMD ["serve"]
