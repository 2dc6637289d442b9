# The image that deploy/docker/Dockerfile makes. Agents take the program out of it too.
image: trtfarm:latest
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
#    resources: { limits: { nvidia.com/gpu: 1 } }
#    arguments: []
