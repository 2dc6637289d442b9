# Required: the image that deploy/docker/Dockerfile makes, with a new tag for each build of it.
# Agents take the program out of it too.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

coordinator:
  # 0 runs only agents, for the farm at `url`.
  replicas: 2
  store: s3://trtfarm
  # A Secret with the files signing.key (64 hexadecimal digits) and admin.token (any long text).
  keysSecret: trtfarm-keys
  # A Secret whose keys become variables: TRTFARM_NATS, and the store's AWS_* or the like.
  envSecret: trtfarm-env
  serviceAccountName: default
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }

# TLS ends here. Within the cluster, the coordinators speak plain HTTP.
ingress:
  host: ""
  className: ""
  tlsSecret: trtfarm-tls
  annotations: {}

# A schedule, such as "0 3 * * 0", turns `trtfarm gc` on.
gc:
  schedule: ""
  # Each is PATTERN=SPAN, as `gc --expire-tags` takes it. For the CI templates' tags: ["pr-*=14d"]
  expireTags: []
  arguments: []

# Where agents find the farm, if not at this release's coordinators.
url: ""
# A Secret whose key `token` has the role agent.
agentSecret: trtfarm-agent

# One pool for each kind of GPU and each TensorRT.
agents: {}
#  l4:
#    image: YOUR-TRITON-IMAGE       # the one that serves the plans
#    replicas: 1                    # leave it out if an autoscaler sets it
#    nodeSelector: { nvidia.com/gpu.product: NVIDIA-L4 }
#    runtimeClassName: nvidia       # where NVIDIA's runtime is not the default, as on k3s
#    resources:                     # one GPU is added, unless a limit names nvidia.com/…
#      limits: { memory: 16Gi }
#    env: []                        # as in a container: [{ name: …, value: … }]
#    arguments: []
