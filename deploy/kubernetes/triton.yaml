# Triton, in a pod that fetches its release before it starts. Replace YOUR-TRTFARM-IMAGE,
# YOUR-TRITON-IMAGE and the release, and then:
#   kubectl create secret generic trtfarm-fetch \
#     --from-literal=TRTFARM_URL=https://farm.example.com \
#     --from-literal=TRTFARM_KEY="$(trtfarm key)" \
#     --from-literal=TRTFARM_TOKEN="$(trtfarm token create --role fetch --names 'speech/*' --tags prod)"
#   kubectl apply --filename triton.yaml
# After the tag has moved:
#   kubectl rollout restart deployment/triton
apiVersion: apps/v1
kind: Deployment
metadata:
  name: triton
spec:
  replicas: 1
  # An old pod serves until a new one has loaded every model. That takes a spare GPU.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: triton }
  template:
    metadata:
      labels: { app.kubernetes.io/name: triton }
    spec:
      # Where NVIDIA's runtime is not the default, as on k3s:
      # runtimeClassName: nvidia
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists }
      # Kubernetes would otherwise set TRTFARM_* variables for a Service of that name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      initContainers:
        - name: program
          image: YOUR-TRTFARM-IMAGE
          imagePullPolicy: IfNotPresent
          command: [cp, /usr/local/bin/trtfarm, /opt/trtfarm/]
          volumeMounts:
            - { name: trtfarm, mountPath: /opt/trtfarm }
        # In Triton's image and with its GPU, `fetch` finds out which plans will load there.
        - name: fetch
          image: &triton YOUR-TRITON-IMAGE
          command: [/opt/trtfarm/trtfarm]
          args: [fetch, "speech/*:prod", --layout, triton, --out, /models/release]
          # A new pod has pinned no key, so the Secret gives it the farm's.
          envFrom:
            - secretRef: { name: trtfarm-fetch }
          env:
            - { name: TRTFARM_HOME, value: /opt/trtfarm/home }
            # A cache would end with the pod.
            - { name: TRTFARM_CACHE_SIZE, value: "0" }
            # Under its own name, every pod that has ended would stay in `trtfarm devices`.
            - name: TRTFARM_DEVICE
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          resources: &gpu
            limits: { nvidia.com/gpu: 1 }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: trtfarm, mountPath: /opt/trtfarm }
            - { name: models, mountPath: /models }
      containers:
        - name: triton
          image: *triton
          # With no `command`, the image's entrypoint sets up CUDA first.
          args: [tritonserver, --model-repository=/models/release]
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
          resources: *gpu
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
      volumes:
        - { name: trtfarm, emptyDir: {} }
        - { name: models, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: triton
spec:
  selector: { app.kubernetes.io/name: triton }
  ports:
    - { name: http, port: 8000, targetPort: http }
    - { name: grpc, port: 8001, targetPort: grpc }
