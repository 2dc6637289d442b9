# An agent inside the image that will run its plans, so that the TensorRT versions agree.
#   docker build --file deploy/docker/agent.Dockerfile --build-arg BASE=YOUR-TRITON-IMAGE --tag trtfarm-agent .
#   docker run --gpus all --env TRTFARM_URL --env TRTFARM_TOKEN trtfarm-agent
ARG BASE
ARG TRTFARM=trtfarm
FROM ${TRTFARM} AS program

FROM ${BASE}
COPY --from=program /usr/local/bin/trtfarm /usr/local/bin/trtfarm
USER 10001
ENV TRTFARM_HOME=/tmp/trtfarm
ENTRYPOINT ["trtfarm", "agent"]
CMD []
